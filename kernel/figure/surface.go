package figure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/deltaslm"
)

// Slice picks one matrix of a DeltaSLM. The zero value is the first stage's ΔW for queries.
type Slice struct {
	Stage  int
	Matrix string // "query", "key", "value", "output", "up" or "down"
	Part   string // "delta" for ΔW, "base" for W₀, or "sum"
	// Pass is the depth that is drawn, or at which a depth slider starts. It may lie between two passes.
	Pass float64
	// Corner draws only the first so many rows and columns, close enough to see single waves; 0 draws all.
	Corner int
}

// stack returns a surface whose frames each change the options of s.
func (s Slice) stack(ctx context.Context, m *slm.Model, title string, change func(o *slm.SurfaceOptions, frame, panel int)) (plot.Surface, error) {
	options := slm.SurfaceOptions{Stage: s.Stage, Matrix: cmp.Or(s.Matrix, "query"), Pass: s.Pass}
	part := cmp.Or(s.Part, "delta")
	value, known := map[string]string{"delta": "ΔW", "base": "W₀", "sum": "W₀ + ΔW"}[part]
	if !known {
		return plot.Surface{}, fmt.Errorf("the part is %q; it must be delta, base or sum", s.Part)
	}
	if s.Corner < 0 || s.Corner == 1 {
		return plot.Surface{}, fmt.Errorf("the corner is %d; it must be at least 2, or 0 for the whole matrix", s.Corner)
	} else if s.Corner > 0 {
		title += " (a corner)"
	}
	first, err := m.Surface(ctx, options)
	if err != nil {
		return plot.Surface{}, err
	} else if first.Scales.Values == nil && part == "delta" {
		return plot.Surface{}, errors.New("this model has the basis none and so no ΔW; draw the part base")
	}
	return plot.Surface{
		Title: fmt.Sprintf("%s of %s, stage %d%s", value, options.Matrix, s.Stage, title), Value: value,
		Rows: plot.Axis{Title: "row (output)"}, Columns: plot.Axis{Title: "column (input)"},
		// Frames are made as they are drawn, since those of a full-size model would take gigabytes together.
		At: func(frame, panel int) plot.Matrix {
			options := options
			change(&options, frame, panel)
			surface, err := m.Surface(ctx, options)
			if err != nil {
				return plot.Matrix{} // The options are sound, so ctx has ended. Drawing stops here.
			}
			whole := Matrix(map[string]slm.Array{"delta": surface.Delta, "base": surface.Base, "sum": surface.Sum}[part])
			if s.Corner == 0 {
				return whole
			}
			return plot.NewMatrix(min(whole.Rows, s.Corner), min(whole.Columns, s.Corner), func(row, column int) float64 {
				return float64(whole.At(row, column))
			})
		},
	}, nil
}

// Matrix returns an array as a matrix that shares its values: the last axis gives the columns, and the others the rows.
func Matrix(a slm.Array) plot.Matrix {
	columns := 1
	if len(a.Shape) > 0 {
		columns = a.Shape[len(a.Shape)-1]
	}
	return plot.Matrix{Rows: len(a.Values) / columns, Columns: columns, Values: a.Values}
}

// depthFrames is about how many frames a depth slider has. More would leave each too few points.
const depthFrames = 24

// Surface draws a matrix with a slider through the depth of its stage, which also stops between the passes.
func Surface(ctx context.Context, m *slm.Model, s Slice) (plot.Surface, error) {
	var depths []float64
	chart, err := s.stack(ctx, m, "", func(o *slm.SurfaceOptions, frame, _ int) { o.Pass = depths[frame] })
	if err != nil {
		return chart, err
	}
	passes := m.Config().(deltaslm.Config).Passes[s.Stage]
	if s.Part == "base" {
		passes = 1 // It is the same at every depth.
	}
	depths, labels := plot.Depths(passes, max(1, depthFrames/max(1, passes-1)-1))
	if len(depths) > 1 {
		chart.Slider, chart.Frames = "pass", labels
		chart.Start = int(s.Pass/depths[1] + 0.5)
	}
	return chart, nil
}

// Harmonics builds a matrix up one harmonic at a time, from triangle waves and beside it from sines that peak in the same places.
func Harmonics(ctx context.Context, m *slm.Model, s Slice) (plot.Surface, error) {
	bases := []layers.Basis{layers.Triangle, layers.Sine}
	chart, err := s.stack(ctx, m, fmt.Sprintf(", pass %g, harmonic by harmonic", s.Pass), func(o *slm.SurfaceOptions, frame, panel int) {
		o.Harmonics, o.Basis, o.InPhase = frame+1, bases[panel], true
	})
	if err != nil {
		return chart, err
	}
	config := m.Config().(deltaslm.Config)
	if config.Basis == deltaslm.None || s.Part == "base" {
		return plot.Surface{}, errors.New("only ΔW has harmonics: draw the part delta or sum, of a model with the basis triangle or sine")
	}
	chart.Slider, chart.Start = "harmonics", config.Order-1 // The first alone may be too small to see.
	for count := range config.Order {
		chart.Frames = append(chart.Frames, strconv.Itoa(count+1))
	}
	for _, basis := range bases {
		chart.Panels = append(chart.Panels, string(basis))
	}
	return chart, nil
}

// Tracker draws a matrix as the tracker bends it, with a slider through the tokens of a prompt.
func Tracker(ctx context.Context, m *slm.Model, prompt string, s Slice) (plot.Surface, error) {
	var multipliers [][]float32
	chart, err := s.stack(ctx, m, fmt.Sprintf(", pass %g, token by token", s.Pass), func(o *slm.SurfaceOptions, frame, _ int) {
		o.Multipliers = multipliers[frame]
	})
	if err != nil {
		return chart, err
	}
	if !m.Config().(deltaslm.Config).Tracker || s.Part == "base" {
		return plot.Surface{}, errors.New("only a tracker bends ΔW: draw the part delta or sum, of a model that has one")
	}
	probe, err := m.Probe(ctx, prompt)
	if err != nil {
		return plot.Surface{}, err
	}
	multipliers = probe.Multipliers[s.Stage].Rows()
	chart.Slider = "token"
	for i, token := range plot.VisibleAll(Texts(m, probe.Tokens)) {
		chart.Frames = append(chart.Frames, fmt.Sprintf("%d %s", i, token))
	}
	return chart, nil
}
