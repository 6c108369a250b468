package plot

import "fmt"

// A Surface draws a [Stack] as landscapes that the reader can rotate.
type Surface Stack

// surfaceSide is the finest mesh that still plays smoothly.
const surfaceSide = 160

// Figure draws the surface.
func (s Surface) Figure() (*Figure, error) {
	stack, err := Stack(s).sample(surfaceSide)
	if err != nil {
		return nil, fmt.Errorf("surface %q: %w", s.Title, err)
	}
	if stack.rows < 2 || stack.columns < 2 {
		return nil, fmt.Errorf("surface %q: a %d × %d matrix has no area: draw it as a Heatmap or as Lines", s.Title, stack.rows, stack.columns)
	}
	// Plotly sizes a scene by its height, so narrower panels need less of it and the camera further back.
	pixels, above, distance := 560, 70, 1.05
	if panels := len(stack.matrices[0]); panels > 1 {
		pixels, above, distance = 490, 100, 0.68*float64(panels)
	}
	layout := object{"height": pixels, "margin": object{"l": 10, "r": 10, "t": above, "b": 10}}
	return stack.figure("surface", layout, func(trace object, suffix string, left, right float64) {
		trace["scene"] = "scene" + suffix
		trace["lighting"] = object{"ambient": 0.62, "diffuse": 0.55, "specular": 0.05, "roughness": 0.9}
		unmarked := object{"highlight": false}
		trace["contours"] = object{"x": unmarked, "y": unmarked, "z": unmarked}
		height := sceneAxis(Axis{Title: s.Value})
		if len(s.Panels) > 1 {
			// A narrow panel has no room for the title, which the colour bar carries too.
			height["title"], height["nticks"] = object{"text": ""}, 3
		}
		// A fixed range lets the eye compare frames.
		height["range"] = []float64{stack.colors.low, stack.colors.high}
		layout["scene"+suffix] = object{
			"domain": object{"x": []float64{left, right}},
			"xaxis":  sceneAxis(s.Columns), "yaxis": sceneAxis(s.Rows), "zaxis": height,
			"aspectmode": "manual", "aspectratio": object{"x": 1.2, "y": 1.2, "z": 0.5},
			"camera": object{
				"eye":    object{"x": 1.05 * distance, "y": -1.3 * distance, "z": 0.85 * distance},
				"center": object{"x": 0, "y": 0, "z": -0.22},
			},
		}
	})
}

func sceneAxis(a Axis) object {
	// WebGL ignores the opacity of lines, so these are a solid grey.
	const line = "#999999"
	axis := object{
		"title": object{"text": escape(a.Title)}, "tickfont": object{"size": 11}, "nticks": 6, "exponentformat": "e",
		"showbackground": false, "showspikes": false, "gridcolor": line, "zerolinecolor": line, "hoverformat": ".4~g",
	}
	labelAxis(axis, a.Labels, 12)
	return axis
}
