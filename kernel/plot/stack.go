package plot

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// A Stack is matrices of one shape: a frame for each stop of a slider, each with panels side by side.
// [Surface] and [Heatmap] draw one. All of it shares one colour scale, on which zero is neutral.
type Stack struct {
	Title         string
	Rows, Columns Axis
	Value         string  // what the values are, such as "ΔW"
	Limit         float64 // the size at which the colour scale ends, if above zero and below the largest value

	Slider string   // what the slider moves through, such as "pass"
	Frames []string // the label of each frame; with fewer than two there is no slider
	Start  int      // the frame shown first
	Panels []string // the title of each panel; none means one panel

	// At returns a matrix at full size. It is called once for each, in order, and may reuse its buffer.
	At func(frame, panel int) Matrix
}

// An Axis names the rows or the columns of a matrix.
type Axis struct {
	Title  string
	Labels []string // one for each row or column; none means numbers
}

// Each returns a [Stack.At] that gives one matrix to each frame of a stack with one panel.
func Each(matrices ...Matrix) func(frame, panel int) Matrix {
	return func(frame, _ int) Matrix {
		if frame >= len(matrices) {
			return Matrix{} // Drawing it reports the frame.
		}
		return matrices[frame]
	}
}

const (
	// maxValues is how many values fit a figure at 16/3 bytes each, with room for labels and the static picture.
	maxValues = 340_000
	maxFrames = 1024
	maxPanels = 4
)

// sampled is a stack brought down to the size of a figure.
type sampled struct {
	Stack
	rows, columns int        // the full size
	matrices      [][]Matrix // [frame][panel]
	colors        colorRange
	saturated     bool // some values lie beyond the colours
}

// sample fetches the matrices and shrinks them to at most side rows and columns, or further to fit a figure.
func (s Stack) sample(side int) (*sampled, error) {
	frames, panels := max(1, len(s.Frames)), max(1, len(s.Panels))
	switch {
	case s.At == nil:
		return nil, errors.New("no matrices: set At, for example to plot.Each(matrix)")
	case frames > maxFrames || panels > maxPanels:
		return nil, fmt.Errorf("%d frames of %d panels: use at most %d frames and %d panels", frames, panels, maxFrames, maxPanels)
	case s.Start < 0 || s.Start >= frames:
		return nil, fmt.Errorf("the start frame is %d: use 0 to %d", s.Start, frames-1)
	}
	result := &sampled{Stack: s, matrices: make([][]Matrix, frames)}
	var low, high float32
	for frame := range frames {
		for panel := range panels {
			m := s.At(frame, panel)
			if err := m.check(); err != nil {
				return nil, fmt.Errorf("frame %d: %w", frame, err)
			}
			if frame == 0 && panel == 0 {
				result.rows, result.columns = m.Rows, m.Columns
				// The first frame is stored twice, and each frame spends about 80 values' worth on JSON.
				for min(m.Rows, side)*min(m.Columns, side) > maxValues/((frames+1)*panels)-80 && side > 2 {
					side--
				}
			}
			if err := result.checkShape(m); err != nil {
				return nil, fmt.Errorf("frame %d: %w", frame, err)
			}
			m = m.shrink(min(m.Rows, side), min(m.Columns, side))
			least, most, _ := extent(m.Values)
			low, high = min(low, least), max(high, most)
			result.matrices[frame] = append(result.matrices[frame], m)
		}
	}
	limit := float64(max(high, -low))
	if s.Limit > 0 && s.Limit < limit {
		limit, result.saturated = s.Limit, true
	}
	switch {
	case limit == 0:
		result.colors = colorRange{-1, 1}
	case low < 0:
		result.colors = colorRange{-limit, limit}
	default:
		result.colors = colorRange{0, limit}
	}
	return result, nil
}

func (s *sampled) checkShape(m Matrix) error {
	if m.Rows != s.rows || m.Columns != s.columns {
		return fmt.Errorf("a %d × %d matrix follows a %d × %d one: all need the same shape", m.Rows, m.Columns, s.rows, s.columns)
	}
	if rows, columns := len(s.Rows.Labels), len(s.Columns.Labels); rows != 0 && rows != m.Rows || columns != 0 && columns != m.Columns {
		return fmt.Errorf("%d row labels and %d column labels for a %d × %d matrix: give one for each, or none", rows, columns, m.Rows, m.Columns)
	}
	return nil
}

// note tells the reader when the picture is not the matrix itself.
func (s *sampled) note() string {
	var notes []string
	if m := s.matrices[0][0]; m.Rows != s.rows || m.Columns != s.columns {
		notes = append(notes, fmt.Sprintf("%d × %d, smoothed to %d × %d", s.rows, s.columns, m.Rows, m.Columns))
	}
	if s.saturated {
		notes = append(notes, fmt.Sprintf("values beyond ±%.2g have the deepest colour", s.colors.high))
	}
	return strings.Join(notes, "; ")
}

// figure draws each panel as a trace of the given type. place puts a panel between two fractions of the width.
func (s *sampled) figure(kind string, layout object, place func(trace object, suffix string, left, right float64)) (*Figure, error) {
	var traces, titles []object
	for panel, m := range s.matrices[s.Start] {
		trace := object{
			"type": kind, "z": grid(m), "coloraxis": "coloraxis",
			"x": typedArray(centers(s.columns, m.Columns)), "y": typedArray(centers(s.rows, m.Rows)),
			"hovertemplate": fmt.Sprintf("%s: %%{y}<br>%s: %%{x}<br>%s: %%{z:.3g}<extra></extra>",
				escape(s.Rows.Title), escape(s.Columns.Title), escape(s.Value)),
		}
		suffix := "" // plotly counts its axes x, x2, x3…
		if panel > 0 {
			suffix = strconv.Itoa(panel + 1)
		}
		const gap = 0.03
		width := (1 + gap) / float64(len(s.matrices[0]))
		left, right := float64(panel)*width, min(1, float64(panel+1)*width-gap)
		place(trace, suffix, left, right)
		traces = append(traces, trace)
		if len(s.Panels) > 0 {
			titles = append(titles, object{
				"text": escape(s.Panels[panel]), "showarrow": false, "font": object{"size": 15},
				"xref": "paper", "x": (left + right) / 2, "xanchor": "center", "yref": "paper", "y": 1, "yanchor": "bottom",
			})
		}
	}
	if titles != nil {
		layout["annotations"] = titles
	}
	layout["coloraxis"] = s.colors.layout(s.Value)
	return assemble(s.Title, s.note(), traces, layout, s.animate(kind, layout), s.filmstrip())
}

// animate adds the slider and its buttons to the layout, and returns the frames that they show.
func (s *sampled) animate(kind string, layout object) []object {
	if len(s.Frames) < 2 {
		return nil
	}
	timing := func(milliseconds int) object {
		return object{
			"mode": "immediate", "fromcurrent": true,
			"frame": object{"duration": milliseconds, "redraw": true}, "transition": object{"duration": 0},
		}
	}
	var frames, steps []object
	for i, label := range s.Frames {
		var data []object
		for _, m := range s.matrices[i] {
			data = append(data, object{"type": kind, "z": grid(m)})
		}
		name := strconv.Itoa(i) // Labels may repeat.
		frames = append(frames, object{"name": name, "data": data})
		steps = append(steps, object{"label": escape(label), "method": "animate", "args": []any{[]string{name}, timing(0)}})
	}
	below := 30 // pixels between the plot and the controls
	if kind == "heatmap" {
		below = s.columnLabelRoom()
	}
	prefix := ""
	if s.Slider != "" {
		prefix = escape(s.Slider) + ": "
	}
	layout["sliders"] = []object{{
		"steps": steps, "active": s.Start, "x": 0, "len": 1, "y": 0, "yanchor": "top", "pad": object{"t": below - 20, "l": 150, "b": 8},
		"currentvalue": object{"prefix": prefix, "font": object{"size": 14}}, "transition": object{"duration": 0},
		"bgcolor": "#b0b0b0", "activebgcolor": palette[0], "borderwidth": 0, "tickcolor": ink, "minorticklen": 0,
	}}
	pace := max(80, min(700, 6000/len(s.Frames))) // Playing takes about six seconds.
	layout["updatemenus"] = []object{{
		"type": "buttons", "direction": "left", "showactive": false, "bordercolor": ink,
		"x": 0, "xanchor": "left", "y": 0, "yanchor": "top", "pad": object{"t": below},
		"buttons": []object{
			{"label": "Play", "method": "animate", "args": []any{nil, timing(pace)}},
			{"label": "Pause", "method": "animate", "args": []any{[]any{nil}, timing(0)}},
		},
	}}
	return frames
}

func grid(m Matrix) object {
	array := typedArray(m.Values)
	array["shape"] = fmt.Sprintf("%d,%d", m.Rows, m.Columns)
	return array
}

// Depths returns depths from pass 0 to the last pass, with between more of them after each pass, and their
// labels for [Stack.Frames]. A surface is continuous, so it also has slices that no pass uses.
func Depths(passes, between int) (depths []float64, labels []string) {
	steps := max(0, between) + 1
	for i := 0; i <= (passes-1)*steps; i++ {
		depth := float64(i) / float64(steps)
		depths = append(depths, depth)
		labels = append(labels, strconv.FormatFloat(math.Round(depth*100)/100, 'f', -1, 64))
	}
	return depths, labels
}
