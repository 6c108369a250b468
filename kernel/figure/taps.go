package figure

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
)

func convolutions(m *slm.Model) ([]slm.Array, error) {
	taps, err := m.Taps()
	if err == nil && len(taps) == 0 {
		err = fmt.Errorf("a %s has no convolutions", m.Config().Architecture())
	}
	return taps, err
}

// Taps draws a model's convolutions, with a slider through them.
func Taps(m *slm.Model) (plot.Heatmap, error) {
	taps, err := convolutions(m)
	var names []string
	var matrices []plot.Matrix
	for _, array := range taps {
		names, matrices = append(names, array.Name), append(matrices, Matrix(array))
	}
	chart := plot.Taps(names, matrices...)
	chart.Start = 0
	return chart, err
}

// GrowingTaps draws one convolution, such as "blocks.0.attn.conv_k", with a slider through several models.
// An empty name picks the first convolution. The labels, if not nil, name the models.
func GrowingTaps(convolution string, labels []string, models ...*slm.Model) (plot.Heatmap, error) {
	if len(models) == 0 {
		return plot.Heatmap{}, errors.New("there are no taps to draw: give at least one model")
	}
	var matrices []plot.Matrix
	for i, m := range models {
		taps, err := convolutions(m)
		if err != nil {
			return plot.Heatmap{}, err
		}
		var names []string
		for _, array := range taps {
			names = append(names, array.Name)
		}
		if convolution == "" {
			convolution = names[0]
		}
		at := slices.Index(names, convolution)
		if at < 0 {
			return plot.Heatmap{}, fmt.Errorf("model %d has no convolution %q; it has %s", i+1, convolution, strings.Join(names, ", "))
		}
		matrices = append(matrices, Matrix(taps[at]))
	}
	chart := plot.Taps(labels, matrices...)
	chart.Title = "Taps of " + convolution
	return chart, nil
}
