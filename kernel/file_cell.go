//go:build cell

package kernel

import "github.com/slmlab/slmlab/kernel/plot"

// figureFile returns a figure's static picture. Notebook cells are built with the tag "cell" so that they link
// no copy of plotly.js; this serves a cell's program when it is run by hand.
func figureFile(figure *plot.Figure) (extension string, contents []byte, err error) {
	return ".svg", []byte(figure.SVG), nil
}
