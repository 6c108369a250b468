// Package page writes HTML pages that need no network: the scripts that they use are inside them, once.
//
// It embeds, compressed and unchanged, plotly.min.js from plotly.js-dist-min (MIT) and es5/tex-svg-full.js from
// MathJax (Apache 2.0). Notebook cells do not link it.
package page

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"html/template"
	"io"

	"github.com/slmlab/slmlab/kernel/plot"
)

var (
	//go:embed plotly-4.3.1.min.js.gz
	plotlyScript []byte
	//go:embed mathjax-3.2.2-tex-svg-full.js.gz
	mathScript []byte
	//go:embed page.html
	source string
)

// A Page is a title and what stands below it.
type Page struct {
	Title string
	// Body is trusted HTML. A <script type="application/vnd.plotly.v1+json"> in it becomes a figure.
	Body    template.HTML
	Figures []*plot.Figure
	Math    bool // typeset the TeX in Body's prose
}

// Figures draws the charts and writes them as one page.
func Figures(w io.Writer, charts ...plot.Chart) error {
	var page Page
	for _, chart := range charts {
		figure, err := chart.Figure()
		if err != nil {
			return err
		}
		page.Figures = append(page.Figures, figure)
	}
	if len(page.Figures) > 0 {
		page.Title = page.Figures[0].Title
	}
	return page.Write(w)
}

// Write writes the page.
func (p Page) Write(w io.Writer) error {
	layout, err := template.New("page").Funcs(template.FuncMap{
		"plotly":  func() (template.JS, error) { return decompress(plotlyScript) },
		"mathjax": func() (template.JS, error) { return decompress(mathScript) },
		"figure": func(f *plot.Figure) template.HTML {
			return template.HTML(`<script type="` + plot.MIMEType + `">` + string(f.Plotly) + `</script>`)
		},
	}).Parse(source)
	if err != nil {
		return err
	}
	return layout.Execute(w, p)
}

func decompress(script []byte) (template.JS, error) {
	reader, err := gzip.NewReader(bytes.NewReader(script))
	if err != nil {
		return "", err
	}
	text, err := io.ReadAll(reader)
	return template.JS(text), err
}
