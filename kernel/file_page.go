//go:build !cell

package kernel

import (
	"bytes"

	"github.com/slmlab/slmlab/kernel/page"
	"github.com/slmlab/slmlab/kernel/plot"
)

// figureFile returns a figure as an offline page.
func figureFile(figure *plot.Figure) (extension string, contents []byte, err error) {
	var html bytes.Buffer
	err = page.Figures(&html, figure)
	return ".html", html.Bytes(), err
}
