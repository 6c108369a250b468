package page

import (
	"strings"
	"testing"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab/kernel/plot"
)

func TestNothingEndsAScriptEarly(t *testing.T) {
	chart := plot.Lines{Title: "</script></title><script>", Series: []plot.Series{{Y: []float64{1}}}}
	var html strings.Builder
	figure := must.M1(chart.Figure())
	must.M(Page{Title: chart.Title, Figures: []*plot.Figure{figure, figure}, Math: true}.Write(&html))
	// Two figures, and for each of two libraries the library and its set-up.
	for text, want := range map[string]int{"<script": 6, "</script": 6, "* plotly.js v": 1} {
		if got := strings.Count(strings.ToLower(html.String()), text); got != want {
			t.Errorf("%q occurs %d times, want %d", text, got, want)
		}
	}
}
