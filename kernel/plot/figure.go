// Package plot builds figures from plain numbers.
//
// A [Chart] is a struct that describes a picture: a [Surface], a [Heatmap], [Lines] or [Bars].
// [Loss], [Attention], [Gates], [Taps], [Participation] and [Surprise] fill one in for a language model;
// change any field of the result before showing it.
package plot

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
)

// MaxBytes is the most that a figure's interactive and static forms take together.
const MaxBytes = 2_000_000

// MIMEType is the type under which Jupyter knows [Figure.Plotly].
const MIMEType = "application/vnd.plotly.v1+json"

// A Chart is anything that can be drawn.
type Chart interface {
	Figure() (*Figure, error)
}

// A Figure is a drawn chart, in an interactive and a static form.
type Figure struct {
	Title  string
	Plotly json.RawMessage // data, layout, frames and config for plotly.js; safe inside a <script> element
	SVG    string          // a small picture for readers without plotly.js, such as a code host
}

// Figure returns f, so that a figure is itself a [Chart].
func (f *Figure) Figure() (*Figure, error) { return f, nil }

// object is a JSON object in plotly's figure format.
type object = map[string]any

// assemble adds what all figures share to a layout, and encodes the figure.
func assemble(title, note string, traces []object, layout object, frames []object, svg string) (*Figure, error) {
	heading := object{"text": escape(title), "x": 0, "xref": "container", "pad": object{"l": 8}, "font": object{"size": 16}}
	if note != "" {
		heading["subtitle"] = object{"text": escape(note)}
	}
	layout["title"] = heading
	layout["font"] = object{"color": ink, "family": fontFamily, "size": 13}
	layout["paper_bgcolor"], layout["plot_bgcolor"] = transparent, transparent
	layout["modebar"] = object{"bgcolor": transparent, "color": ink, "activecolor": palette[0]}
	layout["uirevision"] = "keep" // Moving the slider keeps the camera and the zoom.
	// Not "responsive": in a notebook, which gives a figure no height of its own, that collapses it at the first resize.
	figure := object{"data": traces, "layout": layout, "config": object{
		"displaylogo": false, "showSendToCloud": false,
		"modeBarButtonsToRemove": []string{"select2d", "lasso2d"},
	}}
	if len(frames) > 0 {
		figure["frames"] = frames
	}
	encoded, err := json.Marshal(figure)
	if err != nil {
		return nil, fmt.Errorf("figure %q: %w", title, err)
	}
	if size := len(encoded) + len(svg); size > MaxBytes {
		return nil, fmt.Errorf("figure %q takes %d bytes, over the limit of %d: use fewer frames, series or labels", title, size, MaxBytes)
	}
	return &Figure{Title: title, Plotly: encoded, SVG: svg}, nil
}

// typedArray is plotly's binary form of an array, which is small and can hold NaN.
func typedArray[T float32 | float64](values []T) object {
	data, _ := binary.Append(nil, binary.LittleEndian, values) // It fails only for types without a fixed size.
	return object{"dtype": fmt.Sprintf("f%d", binary.Size(T(0))), "bdata": data}
}

// axisLayout is a titled axis in colours that suit both themes.
func axisLayout(title string) object {
	return object{
		"title": object{"text": escape(title), "standoff": 8}, "automargin": true, "exponentformat": "e",
		"gridcolor": faint, "zerolinecolor": faint, "linecolor": faint,
	}
}

// labelAxis writes labels at 0, 1, 2… in place of numbers, thinned to at most limit.
// A category axis would merge equal labels, and prompts repeat their tokens.
func labelAxis(axis object, labels []string, limit int) {
	if len(labels) == 0 {
		return
	}
	var texts []string
	var positions []float64
	for _, t := range labelTicks(labels, limit) {
		positions, texts = append(positions, t.at), append(texts, escape(t.text))
	}
	axis["tickmode"], axis["tickvals"], axis["ticktext"] = "array", positions, texts
}
