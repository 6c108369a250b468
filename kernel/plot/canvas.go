package plot

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"math"
	"unicode/utf8"
)

// The static pictures' measures, in pixels.
const (
	canvasWidth    = 720
	plotLeft       = 70
	plotRight      = canvasWidth - 20
	plotHeight     = 230
	characterWidth = 7 // generous, since the reader's font is unknown
)

// A canvas is the body of an SVG picture, drawn from the top down.
type canvas struct{ bytes.Buffer }

func newCanvas(title string) *canvas {
	c := &canvas{}
	c.printf(`<g font-size="15">`)
	c.text(4, 18, "start", shorten(title, 88))
	c.printf(`</g>`)
	return c
}

func (c *canvas) printf(format string, args ...any) { fmt.Fprintf(c, format, args...) }

func (c *canvas) text(x, y float64, anchor, text string) { c.turnedText(x, y, 0, anchor, text) }

func (c *canvas) turnedText(x, y float64, degrees int, anchor, text string) {
	if degrees == 0 {
		c.printf(`<text x="%.0f" y="%.0f" text-anchor="%s">`, x, y, anchor)
	} else {
		c.printf(`<text transform="translate(%.0f %.0f)rotate(%d)" text-anchor="%s">`, x, y, degrees, anchor)
	}
	_ = xml.EscapeText(c, []byte(text)) // A buffer accepts every write.
	c.printf(`</text>`)
}

// curve strokes a path, and with points dashes it and adds the dots.
func (c *canvas) curve(path, dots, color string, points bool) {
	c.printf(`<g fill="none" stroke="%s" stroke-linecap="round" stroke-linejoin="round">`, color)
	if points {
		c.printf(`<path d="%s" stroke-dasharray="2 4"/><path d="%s" stroke-width="6"/></g>`, path, dots)
	} else {
		c.printf(`<path d="%s" stroke-width="1.6"/></g>`, path)
	}
}

// legend names the series below the title, and returns the height at which the plot may start.
func (c *canvas) legend(series []Series, colors []string) float64 {
	x, y, top := float64(plotLeft), 40.0, 36.0
	for i, s := range series {
		if s.Name == "" {
			continue
		}
		name := shorten(s.Name, 60)
		width := float64(36 + characterWidth*utf8.RuneCountInString(name))
		if x+width > canvasWidth {
			x, y = plotLeft, y+18
		}
		c.curve(fmt.Sprintf("M%.0f %.0fh18", x, y-4), fmt.Sprintf("M%.0f %.0fh0", x+9, y-4), colors[i], s.Points)
		c.text(x+24, y, "start", name)
		x, top = x+width, y+14
	}
	return top
}

// valueAxis draws the vertical axis of a plot with its grid.
func (c *canvas) valueAxis(y scale, title string) {
	for _, t := range y.ticks() {
		c.printf(`<path d="M%d %.0fH%d" stroke="%s" opacity=".3"/>`, plotLeft, y.pixel(t.at), plotRight, ink)
	}
	c.leftAxis(y, y.ticks(), title, plotLeft)
}

func (c *canvas) leftAxis(y scale, ticks []tick, title string, left float64) {
	for _, t := range ticks {
		c.text(left-6, y.pixel(t.at)+4, "end", t.text)
	}
	c.turnedText(14, (y.from+y.to)/2, -90, "middle", title)
}

// bottomAxis labels an axis at the given height, slanting labels that would collide, and returns where it ends.
func (c *canvas) bottomAxis(x scale, ticks []tick, title string, y float64) float64 {
	width, end, slant := 0.0, math.Inf(-1), false
	for _, t := range ticks {
		size := float64(characterWidth * utf8.RuneCountInString(t.text))
		slant = slant || x.pixel(t.at)-size/2 < end+2
		width, end = max(width, size), x.pixel(t.at)+size/2
	}
	for _, t := range ticks {
		if slant {
			c.turnedText(x.pixel(t.at)+4, y+8, -60, "end", t.text)
		} else {
			c.text(x.pixel(t.at), y+16, "middle", t.text)
		}
	}
	y += 36
	if slant {
		y += 0.85*width - 12
	}
	c.text((x.from+x.to)/2, y, "middle", title)
	return y + 8
}

func (c *canvas) finish(height float64) string {
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%.0f" viewBox="0 0 %[1]d %.0[2]f" `+
		`font-family="%s" font-size="12" fill="%s">%s</svg>`, canvasWidth, height, fontFamily, ink, c)
}
