package plot

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"image/png"
	"math"
	"strconv"
	"strings"
)

// filmstrip is the static picture of a stack: a few frames side by side as heatmaps, a row for each panel.
func (s *sampled) filmstrip() string {
	count := 4
	if len(s.Columns.Labels) > 0 && s.columns > 10 {
		count = 2 // Labelled columns need the width.
	}
	count = min(count, len(s.matrices))
	const gap, right = 14, canvasWidth - 90
	left := float64(34 + characterWidth*max(longest(s.Rows.Labels), len(strconv.Itoa(s.rows))))
	width := (right-left+gap)/float64(count) - gap
	height := max(min(width, 260), 13*float64(min(len(s.Rows.Labels), 32)))

	c := newCanvas(s.Title)
	top := 50.0
	s.colorBar(c, right+gap, top, min(height, 200))
	for panel := range s.matrices[0] {
		y := cellScale(s.rows, top, top+height)
		c.leftAxis(y, s.Rows.ticks(s.rows, int(height/13)), s.Rows.Title, left)
		var bottom float64
		for i := range count {
			frame := i * (len(s.matrices) - 1) / max(1, count-1)
			from := left + float64(i)*(width+gap)
			x := cellScale(s.columns, from, from+width)
			c.text(from+width/2, top-8, "middle", shorten(s.caption(frame, panel), int(width+gap)/6))
			c.printf(`<image x="%.0f" y="%.0f" width="%.0f" height="%.0f" preserveAspectRatio="none" style="image-rendering:pixelated" href="%s"/>`,
				from, top, width, height, s.colors.picture(s.matrices[frame][panel]))
			bottom = c.bottomAxis(x, s.Columns.ticks(s.columns, int(width/13)), s.Columns.Title, top+height)
		}
		top = bottom + 26
	}
	return c.finish(top - 26)
}

func (s *sampled) caption(frame, panel int) string {
	var parts []string
	if len(s.Panels) > 0 {
		parts = append(parts, s.Panels[panel])
	}
	if len(s.Frames) > 0 {
		parts = append(parts, strings.TrimPrefix(s.Slider+": "+s.Frames[frame], ": "))
	}
	return strings.Join(parts, ", ")
}

// ticks returns the labels of an axis with count cells and room for limit labels, or else a few numbers.
func (a Axis) ticks(count, limit int) []tick {
	if len(a.Labels) > 0 {
		return labelTicks(a.Labels, max(1, limit))
	}
	return roundTicks(0, float64(count-1), max(4, limit/4), 1)
}

func (s *sampled) colorBar(c *canvas, x, top, height float64) {
	const steps = 32
	bar := NewMatrix(steps+1, 1, func(row, _ int) float64 {
		return s.colors.high - float64(row)/steps*(s.colors.high-s.colors.low)
	})
	c.printf(`<image x="%.0f" y="%.0f" width="10" height="%.0f" preserveAspectRatio="none" href="%s"/>`, x, top, height, s.colors.picture(bar))
	y := scale{low: s.colors.low, high: s.colors.high, from: top + height, to: top}
	for _, t := range roundTicks(y.low, y.high, 5, 0) {
		c.text(x+14, y.pixel(t.at)+4, "start", t.text)
	}
	c.turnedText(canvasWidth-5, top+height/2, -90, "middle", s.Value)
}

// picture returns a matrix as a PNG data URL of at most a few kilobytes.
func (r colorRange) picture(m Matrix) string {
	const pixels, levels = 96 * 96, 15 // levels on each side of zero
	side := 512
	for min(m.Rows, side)*min(m.Columns, side) > pixels {
		side--
	}
	m = m.shrink(min(m.Rows, side), min(m.Columns, side))
	colors := color.Palette{color.Transparent}
	for level := -levels; level <= levels; level++ {
		colors = append(colors, Color(float64(level)/levels))
	}
	picture := image.NewPaletted(image.Rect(0, 0, m.Columns, m.Rows), colors)
	for i, v := range m.Values {
		if finite(v) {
			picture.Pix[i] = uint8(1 + levels + math.Round(levels*max(-1, min(1, float64(v)/r.high))))
		}
	}
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, picture) // It fails only for an empty image, which Matrix.check refuses.
	return "data:image/png;base64," + base64.StdEncoding.EncodeToString(encoded.Bytes())
}
