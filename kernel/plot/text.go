package plot

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Visible spells a token so that all of it can be seen: a space is "·", a line break "↵", and a control
// character or a byte that is only part of a character is escaped as in Go.
func Visible(token string) string {
	var text strings.Builder
	for len(token) > 0 {
		r, size := utf8.DecodeRuneInString(token)
		switch {
		case r == ' ':
			text.WriteString("·")
		case r == '\n':
			text.WriteString("↵")
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&text, `\x%02x`, token[0])
		case !unicode.IsPrint(r):
			text.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		default:
			text.WriteRune(r)
		}
		token = token[size:]
	}
	return text.String()
}

// VisibleAll applies [Visible] to each token.
func VisibleAll(tokens []string) []string {
	labels := make([]string, len(tokens))
	for i, token := range tokens {
		labels[i] = Visible(token)
	}
	return labels
}

// escape keeps text literal in plotly, which reads HTML tags, $TeX$ and %{templates} in labels.
var escape = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "$", "&#36;", "%", "&#37;").Replace

// shorten cuts text to at most limit characters.
func shorten(text string, limit int) string {
	if runes := []rune(text); len(runes) > limit {
		return string(runes[:limit-1]) + "…"
	}
	return text
}
