package plot

import (
	"fmt"
	"image/color"
	"math"
)

// Figures cannot know the page's theme, so they have no background, and their ink is the grey
// whose contrast is the same (4.3 to 1) on JupyterLab's white and on its #111.
const (
	ink         = "#797979"
	faint       = "rgba(128,128,128,0.25)"
	transparent = "rgba(0,0,0,0)"
	fontFamily  = "system-ui, sans-serif"
)

// palette colours series. Each entry stands out on white and on black.
var palette = []string{"#2f83d0", "#e0701a", "#1f9e77", "#c8559b", "#8a6fdb", "#b08d00", "#d6494f", "#1ba3b8"}

// diverging runs from the most negative value, through a neutral zero, to the most positive.
var diverging = []color.RGBA{
	{33, 102, 172, 255}, {67, 147, 195, 255}, {146, 197, 222, 255},
	{238, 236, 232, 255},
	{244, 165, 130, 255}, {214, 96, 77, 255}, {178, 24, 43, 255},
}

// Color returns the colour that figures give to a value between −1 and 1: blue, neutral at zero, red.
func Color(value float64) color.RGBA {
	if math.IsNaN(value) {
		value = 0
	}
	position := (max(-1, min(1, value)) + 1) / 2 * float64(len(diverging)-1)
	i := min(int(position), len(diverging)-2)
	mix := func(a, b uint8) uint8 {
		return uint8(math.Round(float64(a) + (float64(b)-float64(a))*(position-float64(i))))
	}
	a, b := diverging[i], diverging[i+1]
	return color.RGBA{mix(a.R, b.R), mix(a.G, b.G), mix(a.B, b.B), 255}
}

// Hex spells a colour as a web page does.
func Hex(c color.RGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

// colorRange is the span of a colour bar: −high…high, or 0…high when no value is negative.
// Either way zero has the neutral colour.
type colorRange struct{ low, high float64 }

// stops returns the colours of the range, evenly spaced from low to high.
func (r colorRange) stops() []color.RGBA {
	if r.low == 0 {
		return diverging[len(diverging)/2:]
	}
	return diverging
}

// layout returns the range as plotly's shared colour axis.
func (r colorRange) layout(title string) object {
	var scale [][]any
	for i, c := range r.stops() {
		scale = append(scale, []any{float64(i) / float64(len(r.stops())-1), Hex(c)})
	}
	return object{
		"cmin": r.low, "cmax": r.high, "colorscale": scale,
		"colorbar": object{
			"title": object{"text": escape(title), "side": "right"}, "thickness": 12, "len": 0.8, "outlinewidth": 0, "exponentformat": "e",
		},
	}
}
