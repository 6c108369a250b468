package plot

import (
	"fmt"
	"math"
	"slices"
)

// Lines draws curves over a shared pair of axes.
type Lines struct {
	Title      string
	X, Y       string // the axes' titles
	LogX, LogY bool
	Series     []Series
	Marks      []Mark
	// Smooth averages each point of a line with this many neighbours on each side. Marked points stay as they are.
	Smooth int
	// Top, unless it is zero, is where a linear Y axis ends at first. The reader can zoom out.
	Top float64
}

// A Series is one curve, or one set of bars. A value that is NaN or infinite leaves a gap.
type Series struct {
	Name   string
	X      []float64 // none means 0, 1, 2…; bars ignore it
	Y      []float64
	Points bool // mark each point, and dash the line
	Paired bool // take the colour of the series before
}

// A Mark is a labelled vertical line.
type Mark struct {
	X     float64
	Label string
}

// Figure draws the curves. A long curve is averaged down to a few points a pixel.
func (l Lines) Figure() (*Figure, error) {
	if len(l.Series) == 0 {
		return nil, fmt.Errorf("lines %q: no series to draw", l.Title)
	}
	l.Series = slices.Clone(l.Series)
	colors := seriesColors(l.Series)
	var traces []object
	note := ""
	for i, s := range l.Series {
		if s.X == nil {
			s.X = centers(len(s.Y), len(s.Y))
		}
		if len(s.X) != len(s.Y) {
			return nil, fmt.Errorf("lines %q: series %q has %d X values and %d Y values: it needs as many of each", l.Title, s.Name, len(s.X), len(s.Y))
		}
		limit := max(2, min(2000, 60_000/len(l.Series)))
		if len(s.Y) > limit*(2*l.Smooth+1) {
			note = "long curves show the mean of neighbouring points"
		} else if l.Smooth > 0 && !s.Points {
			s.Y, note = smoothed(s.Y, l.Smooth), fmt.Sprintf("lines show the mean of %d points", 2*l.Smooth+1)
		}
		s = s.averaged(limit)
		l.Series[i] = s
		line, mode := object{"color": colors[i], "width": 1.8}, "lines"
		if s.Points || len(s.Y) == 1 {
			line["dash"], mode = "dot", "lines+markers"
		}
		traces = append(traces, object{
			"type": "scatter", "mode": mode, "name": escape(s.Name), "line": line, "showlegend": s.Name != "",
			"x": typedArray(s.X), "y": typedArray(s.Y), "hovertemplate": "%{x}: %{y:.4g}<extra>" + escape(s.Name) + "</extra>",
		})
	}
	y := numberAxis(l.Y, l.LogY)
	if l.Top != 0 && !l.LogY {
		low := l.Top
		for _, s := range l.Series {
			least, _, _ := extent(s.Y)
			low = min(low, least)
		}
		y["range"] = []float64{low - (l.Top-low)/20, l.Top}
	}
	layout := object{
		"height": 420, "margin": object{"l": 60, "r": 20, "t": 70, "b": 60},
		"xaxis": numberAxis(l.X, l.LogX), "yaxis": y,
	}
	l.Marks = slices.DeleteFunc(slices.Clone(l.Marks), func(m Mark) bool { return !finite(m.X) || l.LogX && m.X <= 0 })
	if len(l.Marks) > 0 {
		var shapes, labels []object
		for _, m := range l.Marks {
			shapes = append(shapes, object{
				"type": "line", "x0": m.X, "x1": m.X, "yref": "paper", "y0": 0, "y1": 1,
				"line": object{"color": ink, "width": 1, "dash": "dash"},
			})
			if l.LogX {
				m.X = math.Log10(m.X) // Plotly places an annotation, unlike a shape, by its logarithm.
			}
			labels = append(labels, object{
				"text": escape(m.Label), "textangle": -90, "showarrow": false,
				"x": m.X, "xanchor": "right", "yref": "paper", "y": 1, "yanchor": "top",
			})
		}
		layout["shapes"], layout["annotations"] = shapes, labels
	}
	return assemble(l.Title, note, traces, layout, nil, l.svg(colors))
}

func numberAxis(title string, logarithmic bool) object {
	axis := axisLayout(title)
	if logarithmic {
		axis["type"] = "log"
	}
	return axis
}

func seriesColors(series []Series) []string {
	colors := make([]string, len(series))
	next := -1
	for i, s := range series {
		if !s.Paired || i == 0 {
			next++
		}
		colors[i] = palette[next%len(palette)]
	}
	return colors
}

// averaged returns the series with at most limit points, each the mean of a run of neighbours.
func (s Series) averaged(limit int) Series {
	count := len(s.Y)
	if count <= limit {
		return s
	}
	x, y := make([]float64, limit), make([]float64, limit)
	for i := range limit {
		from, to := i*count/limit, (i+1)*count/limit
		x[i], y[i] = mean(s.X[from:to]), mean(s.Y[from:to])
	}
	s.X, s.Y = x, y
	return s
}

// smoothed returns the mean of the finite values within reach of each value, which stays a gap if it is one.
// The reach shrinks towards the start, where a loss falls so fast that a lopsided window would bend the curve.
func smoothed(values []float64, reach int) []float64 {
	sums, counts := make([]float64, len(values)+1), make([]float64, len(values)+1)
	for i, v := range values {
		if sums[i+1], counts[i+1] = sums[i], counts[i]; finite(v) {
			sums[i+1], counts[i+1] = sums[i]+v, counts[i]+1
		}
	}
	result := slices.Clone(values)
	for i, v := range values {
		if from, to := i-min(reach, i), min(len(values), i+1+min(reach, i)); finite(v) {
			result[i] = (sums[to] - sums[from]) / (counts[to] - counts[from])
		}
	}
	return result
}

func mean(values []float64) float64 {
	var sum float64
	for _, v := range values {
		sum += v
	}
	return sum / float64(len(values))
}

func (l Lines) svg(colors []string) string {
	var xs, ys []float64
	series := make([]Series, len(l.Series))
	for i, s := range l.Series {
		series[i] = s.averaged(300)
		if l.Top != 0 && !l.LogY {
			series[i].Y = slices.Clone(series[i].Y)
			for j, y := range series[i].Y {
				if y > l.Top {
					series[i].Y[j] = math.NaN()
				}
			}
		}
		xs, ys = append(xs, series[i].X...), append(ys, series[i].Y...)
	}
	for _, m := range l.Marks {
		xs = append(xs, m.X)
	}
	c := newCanvas(l.Title)
	top := c.legend(series, colors)
	x, y := fitScale(xs, l.LogX, plotLeft, plotRight), fitScale(ys, l.LogY, top+plotHeight, top)
	c.valueAxis(y, l.Y)
	bottom := c.bottomAxis(x, x.ticks(), l.X, y.from)
	for _, m := range l.Marks {
		if at := x.pixel(m.X); finite(at) {
			c.printf(`<path d="M%.0f %.0fV%.0f" stroke="%s" stroke-dasharray="4"/>`, at, y.from, y.to, ink)
			c.turnedText(at-4, top+2, -90, "end", m.Label)
		}
	}
	for i, s := range series {
		var path, dots []byte
		pen := 'M'
		for j := range s.Y {
			px, py := x.pixel(s.X[j]), y.pixel(s.Y[j])
			if !finite(px) || !finite(py) {
				pen = 'M'
				continue
			}
			path = fmt.Appendf(path, "%c%g %g", pen, math.Round(px*10)/10, math.Round(py*10)/10)
			dots = fmt.Appendf(dots, "M%.0f %.0fh0", px, py)
			pen = 'L'
		}
		c.curve(string(path), string(dots), colors[i], s.Points || len(s.Y) == 1)
	}
	return c.finish(bottom)
}
