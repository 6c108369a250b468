package plot

import "fmt"

// Bars draws a group of bars for each label, with one bar from each series.
type Bars struct {
	Title  string
	X, Y   string // the axes' titles
	Labels []string
	Series []Series
}

// Figure draws the bars.
func (b Bars) Figure() (*Figure, error) {
	if len(b.Series) == 0 || len(b.Labels) == 0 {
		return nil, fmt.Errorf("bars %q: %d series and %d labels: it needs at least one of each", b.Title, len(b.Series), len(b.Labels))
	}
	labels := make([]string, len(b.Labels))
	for i, label := range b.Labels {
		labels[i] = escape(label)
	}
	colors := seriesColors(b.Series)
	var traces []object
	for i, s := range b.Series {
		if len(s.Y) != len(labels) {
			return nil, fmt.Errorf("bars %q: series %q has %d values for %d labels: it needs one for each", b.Title, s.Name, len(s.Y), len(labels))
		}
		traces = append(traces, object{
			"type": "bar", "name": escape(s.Name), "showlegend": s.Name != "", "marker": object{"color": colors[i], "line": object{"width": 0}},
			"y": typedArray(s.Y), "hovertext": labels, "hovertemplate": "%{hovertext}: %{y:.3g}<extra>" + escape(s.Name) + "</extra>",
		})
	}
	x := axisLayout(b.X)
	x["showgrid"], x["zeroline"], x["tickangle"] = false, false, 0
	labelAxis(x, b.Labels, maxLabels)
	if longest(b.Labels) > 1 && (longest(b.Labels)+1)*len(labels) > 80 {
		x["tickangle"] = -60
	}
	layout := object{"height": 420, "margin": object{"l": 60, "r": 20, "t": 70, "b": 60}, "xaxis": x, "yaxis": axisLayout(b.Y)}
	return assemble(b.Title, "", traces, layout, nil, b.svg(colors))
}

func (b Bars) svg(colors []string) string {
	values := []float64{0}
	for _, s := range b.Series {
		values = append(values, s.Y...)
	}
	c := newCanvas(b.Title)
	top := c.legend(b.Series, colors)
	x, y := cellScale(len(b.Labels), plotLeft, plotRight), fitScale(values, false, top+plotHeight, top)
	c.valueAxis(y, b.Y)
	bottom := c.bottomAxis(x, labelTicks(b.Labels, 40), b.X, y.from)
	width := 0.8 / float64(len(b.Series))
	for i, s := range b.Series {
		c.printf(`<path stroke="%s" stroke-width="%.2f" d="`, colors[i], x.pixel(width)-x.pixel(0))
		for j, value := range s.Y {
			if finite(value) {
				c.printf("M%.1f %.0fV%.0f", x.pixel(float64(j)-0.4+width*(float64(i)+0.5)), y.pixel(0), y.pixel(value))
			}
		}
		c.printf(`"/>`)
	}
	return c.finish(bottom)
}
