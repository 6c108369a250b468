package kernel

import (
	"fmt"
	"html"
	"math"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Table is rows of values under a header. Numbers are rounded and aligned right.
type Table struct {
	Title  string
	Header []string
	Rows   [][]any
}

// Add appends a row.
func (t *Table) Add(values ...any) { t.Rows = append(t.Rows, values) }

func (t Table) check() error {
	for i, row := range t.Rows {
		if len(row) != t.columns() {
			return fmt.Errorf("table %q: row %d has %d values for %d columns: give one for each", t.Title, i+1, len(row), t.columns())
		}
	}
	return nil
}

func (t Table) columns() int {
	if len(t.Header) == 0 && len(t.Rows) > 0 {
		return len(t.Rows[0])
	}
	return len(t.Header)
}

// cells returns the table as text, header first, and which columns hold a number.
func (t Table) cells() (rows [][]string, numeric []bool) {
	numeric = make([]bool, t.columns())
	if len(t.Header) > 0 {
		rows = append(rows, append([]string(nil), t.Header...))
	}
	for _, row := range t.Rows {
		texts := make([]string, len(row))
		for i, value := range row {
			texts[i] = format(value)
			if v := reflect.ValueOf(value); v.CanInt() || v.CanUint() || v.CanFloat() {
				numeric[i] = true
			}
		}
		rows = append(rows, texts)
	}
	return rows, numeric
}

func format(value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case int:
		return grouped(int64(value))
	case int64:
		return grouped(value)
	case float32:
		return format(float64(value))
	case float64:
		if size := math.Abs(value); size >= 1000 && size < 1e15 {
			return grouped(int64(math.Round(value)))
		}
		return strconv.FormatFloat(value, 'g', 4, 64)
	default:
		return fmt.Sprint(value)
	}
}

// grouped writes a number with commas between its thousands.
func grouped(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0 && text[i-1] != '-'; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func (t Table) bundle() bundle {
	var page strings.Builder
	page.WriteString(`<table ` + noMath + ` style="margin-left:0">`)
	if t.Title != "" {
		page.WriteString(`<caption style="caption-side:top;text-align:left;font-weight:600;white-space:nowrap">` + htmlText(t.Title) + `</caption>`)
	}
	rows, numeric := t.cells()
	for r, row := range rows {
		tag := "td"
		if r == 0 && len(t.Header) > 0 {
			tag = "th"
		}
		page.WriteString("<tr>")
		for i, text := range row {
			align := "left;white-space:pre-wrap"
			if numeric[i] {
				align = "right"
			}
			fmt.Fprintf(&page, `<%s style="text-align:%s">%s</%[1]s>`, tag, align, htmlText(text))
		}
		page.WriteString("</tr>")
	}
	return bundle{mimeHTML: page.String() + "</table>", mimeText: t.String()}
}

func (t Table) terminal(bool) string { return t.String() }

// String returns the table as aligned text.
func (t Table) String() string {
	rows, numeric := t.cells()
	widths := make([]int, len(numeric))
	oneLine := strings.NewReplacer("\n", "↵", "\t", " ")
	for _, row := range rows {
		for i := range row {
			row[i] = Printable(oneLine.Replace(row[i]))
			widths[i] = max(widths[i], utf8.RuneCountInString(row[i]))
		}
	}
	var text strings.Builder
	if t.Title != "" {
		text.WriteString(Printable(t.Title) + "\n")
	}
	for _, row := range rows {
		for i := range row {
			if numeric[i] {
				row[i] = fmt.Sprintf("%*s", widths[i], row[i])
			} else {
				row[i] = fmt.Sprintf("%-*s", widths[i], row[i])
			}
		}
		text.WriteString(strings.TrimRight(strings.Join(row, "  "), " ") + "\n")
	}
	return text.String()
}

// noMath is the attribute that stops JupyterLab from typesetting whatever lies between two dollar signs.
const noMath = `class="mathjax_ignore"`

func htmlText(text string) string { return html.EscapeString(Printable(text)) }
