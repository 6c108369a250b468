package kernel

import (
	"fmt"
	"html"
	"image/color"
	"math"
	"strings"
	"unicode/utf8"

	"github.com/slmlab/slmlab/kernel/plot"
)

// Tokens is running text in which each token has a colour.
type Tokens struct {
	Title  string
	Tokens []string
	// Values colour the tokens as a heatmap would; NaN is neutral. Without values, colours only set tokens apart.
	Values []float64
	Unit   string // what the values are in, such as "bits"
}

// Surprise colours each token by how unexpected it was, from its natural log probability.
// The first token, which nothing predicts, may lack one.
func Surprise(tokens []string, logprobs []float64) Tokens {
	return Tokens{Title: "Token surprise", Tokens: tokens, Values: plot.Bits(tokens, logprobs), Unit: "bits"}
}

func (t Tokens) check() error {
	if t.Values != nil && len(t.Values) != len(t.Tokens) {
		return fmt.Errorf("tokens %q: %d values for %d tokens: give one for each, or none", t.Title, len(t.Values), len(t.Tokens))
	}
	return nil
}

// A chip is a token as it is drawn: dark text on a light colour, which reads the same in any theme.
type chip struct {
	text, value string
	color       color.RGBA
	endsLine    bool
}

var pastels = []color.RGBA{{199, 221, 245, 255}, {250, 220, 185, 255}, {200, 234, 208, 255}, {235, 208, 235, 255}}

// chips returns the tokens, and a heading that says what their colours mean.
func (t Tokens) chips() (heading string, chips []chip) {
	var low, high float64
	for _, v := range t.Values {
		if !math.IsNaN(v) && !math.IsInf(v, 0) {
			low, high = min(low, v), max(high, v)
		}
	}
	for i, token := range t.Tokens {
		c := chip{text: strings.Join(plot.VisibleAll(strings.Split(token, " ")), " "), color: pastels[i%len(pastels)]}
		c.endsLine = strings.HasSuffix(token, "\n")
		if t.Values != nil {
			const strongest = 0.68 // Deeper colours would hide the text.
			c.color = plot.Color(strongest * max(-1, min(1, t.Values[i]/max(high, -low))))
			c.value = strings.TrimSpace(fmt.Sprintf("%.3g %s", t.Values[i], t.Unit))
		}
		chips = append(chips, c)
	}
	if t.Values == nil {
		return t.Title, chips
	}
	key := fmt.Sprintf("grey is 0, reddest is %.3g", high)
	if low < 0 {
		key = fmt.Sprintf("bluest is %.3g, %s", low, key)
	}
	return strings.TrimSpace(fmt.Sprintf("%s (%s)", t.Title, strings.TrimSpace(key+" "+t.Unit))), chips
}

func (t Tokens) bundle() bundle {
	heading, chips := t.chips()
	var page strings.Builder
	fmt.Fprintf(&page, `<div %s><div>%s</div><div style="font-family:monospace;white-space:pre-wrap;line-height:1.7;color:#111">`, noMath, htmlText(heading))
	for _, c := range chips {
		fmt.Fprintf(&page, `<span style="background:%s;padding:2px 0;margin-right:1px" title="%s">%s</span>`, plot.Hex(c.color), htmlText(c.value), htmlText(c.text))
		if c.endsLine {
			page.WriteString("<br>")
		}
	}
	return bundle{mimeHTML: page.String() + "</div></div>", mimeSVG: chipsSVG(heading, chips), mimeText: t.terminal(false)}
}

// chipsSVG draws the first lines of the text for code hosts, which remove colours from HTML.
func chipsSVG(heading string, chips []chip) string {
	const width, character, line, lastLine = 720, 8, 22, 12
	var body strings.Builder
	x, y := 0, line
	for _, c := range chips {
		size := character * utf8.RuneCountInString(c.text)
		if x > 0 && x+size > width {
			x, y = 0, y+line
		}
		if y > lastLine*line {
			fmt.Fprintf(&body, `<text y="%d" fill="#797979">…</text>`, y+14)
			break
		}
		fmt.Fprintf(&body, `<path d="M%d %dh%dv19H%[1]dz" fill="%[4]s"/><text x="%[1]d" y="%[5]d">%s</text>`, x, y, size, plot.Hex(c.color), y+14, html.EscapeString(strings.ReplaceAll(c.text, " ", "\u00a0")))
		x += size + 1
		if c.endsLine {
			x = width
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="monospace" font-size="13.3" fill="#111">`+
		`<text y="14" fill="#797979" font-family="system-ui, sans-serif">%s</text>%s</svg>`, width, y+line, htmlText(heading), &body)
}

func (t Tokens) terminal(color bool) string {
	heading, chips := t.chips()
	var text strings.Builder
	if heading != "" {
		text.WriteString(Printable(heading) + "\n")
	}
	for i, c := range chips {
		switch {
		case color:
			fmt.Fprintf(&text, "\x1b[30;48;2;%d;%d;%dm%s\x1b[0m", c.color.R, c.color.G, c.color.B, c.text)
		case t.Values != nil && !math.IsNaN(t.Values[i]):
			fmt.Fprintf(&text, "%s[%.3g]", c.text, t.Values[i])
		default:
			text.WriteString(c.text + "|")
		}
		if c.endsLine || i == len(chips)-1 {
			text.WriteString("\n")
		}
	}
	return text.String()
}
