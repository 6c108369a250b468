package plot

import "fmt"

// A Heatmap draws a [Stack] as coloured cells, with row 0 at the top.
type Heatmap Stack

const (
	heatmapSide = 2048 // enough to keep each channel of a layer
	maxLabels   = 48
	labelPitch  = 16 // pixels that a label needs across its line
)

// Figure draws the heatmap.
func (h Heatmap) Figure() (*Figure, error) {
	stack, err := Stack(h).sample(heatmapSide)
	if err != nil {
		return nil, fmt.Errorf("heatmap %q: %w", h.Title, err)
	}
	below := stack.columnLabelRoom()
	if len(h.Frames) > 1 {
		below += 70
	}
	const above = 70
	layout := object{
		"height": above + max(300, labelPitch*min(maxLabels, len(h.Rows.Labels))) + below,
		"margin": object{"l": 60, "r": 10, "t": above, "b": below},
	}
	rows := axisLayout(h.Rows.Title)
	rows["autorange"], rows["showgrid"], rows["zeroline"] = "reversed", false, false
	labelAxis(rows, h.Rows.Labels, maxLabels)
	layout["yaxis"] = rows
	return stack.figure("heatmap", layout, func(trace object, suffix string, left, right float64) {
		trace["xaxis"], trace["hoverongaps"] = "x"+suffix, false
		columns := axisLayout(h.Columns.Title)
		columns["domain"], columns["showgrid"], columns["zeroline"] = []float64{left, right}, false, false
		columns["tickangle"] = 0
		if stack.slantsColumns() {
			columns["tickangle"] = -60
		}
		labelAxis(columns, h.Columns.Labels, maxLabels/len(stack.matrices[0]))
		layout["xaxis"+suffix] = columns
	})
}

// slantsColumns reports whether the column labels are too long to lie side by side.
func (s *sampled) slantsColumns() bool {
	return (longest(s.Columns.Labels)+1)*len(s.Columns.Labels)*len(s.matrices[0]) > 80
}

// columnLabelRoom returns the pixels that the column labels and their title take below a heatmap.
// Plotly does not move a slider out of their way.
func (s *sampled) columnLabelRoom() int {
	if s.slantsColumns() {
		return 70 + 7*longest(s.Columns.Labels)
	}
	return 70
}
