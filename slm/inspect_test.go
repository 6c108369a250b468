package slm

import (
	"math"
	"slices"
	"testing"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func TestPartsAddUpToThePublishedCounts(t *testing.T) {
	for name, want := range map[string]int{"neon213": 26_491_264, "deltaslm": 21_698_880} {
		trained := 0
		for _, part := range testkit.Must(Parts(testkit.Must(Preset(name)).Model)) {
			if !part.Frozen {
				trained += part.Parameters
			}
		}
		if trained != want {
			t.Errorf("%s has %d trained parameters, want %d", name, trained, want)
		}
	}
}

func TestSurfaceFollowsItsFormula(t *testing.T) {
	m := loadReference("deltaslm-triangle") // stage 1 has 3 passes, and the width is 32
	weight := func(name string) []float32 { return testkit.Must(m.Weight("stages.1." + name)).Values }
	multipliers := testkit.Must(m.Probe(t.Context(), "light")).Multipliers[1].At(3).Values
	for _, o := range []SurfaceOptions{{Pass: 2}, {Pass: 0.7, Harmonics: 3}, {Pass: 1, Basis: layers.Sine}, {Multipliers: multipliers}} {
		o.Stage, o.Matrix = 1, "value"
		const row, column = 5, 30
		var want float64
		for i, amplitude := range weight("surfaces.attention.amplitude") {
			term := float64(amplitude)
			for axis, at := range map[string]float64{"row": 2.*row/31 - 1, "column": 2.*column/31 - 1, "depth": o.Pass - 1, "selector": 1. / 3} {
				turns := float64(weight("surfaces.attention.frequency." + axis)[i])*at + float64(weight("surfaces.attention.phase." + axis)[i])
				if o.Basis == layers.Sine {
					term *= math.Sin(2 * math.Pi * turns)
				} else {
					term *= 1 - 4*math.Abs(turns-math.Floor(turns)-0.5)
				}
			}
			if o.Multipliers != nil {
				term *= float64(multipliers[i])
			}
			if o.Harmonics == 0 || i < o.Harmonics {
				want += term
			}
		}
		s, base := testkit.Must(m.Surface(t.Context(), o)), weight("value")[32*row+column]
		wantClose(t, "base, delta and sum", []float32{s.Base.Rows()[row][column], s.Delta.Rows()[row][column], s.Sum.Rows()[row][column]},
			[]float32{base, float32(want), base + float32(want)}, 1e-5)
	}
	for _, o := range []SurfaceOptions{
		{Matrix: "gate"}, {Matrix: "up", Stage: 2}, {Matrix: "up", Pass: 1.1}, {Matrix: "up", Pass: math.NaN()},
		{Matrix: "up", Harmonics: 9}, {Matrix: "up", Basis: "none"}, {Matrix: "up", Multipliers: []float32{1}},
	} {
		if _, err := m.Surface(t.Context(), o); err == nil {
			t.Errorf("%+v was not refused", o)
		}
	}
	if flat := testkit.Must(loadReference("deltaslm-none").Surface(t.Context(), SurfaceOptions{Matrix: "up"})); !slices.Equal(flat.Sum.Values, flat.Base.Values) {
		t.Error("without surfaces, the sum is not the base")
	}
}

func TestProbeAndTaps(t *testing.T) {
	m := loadReference("neon213")
	probe, taps := testkit.Must(m.Probe(t.Context(), "light")), testkit.Must(m.Taps())
	layer := probe.Layers[1]
	got := slices.Concat([]int{len(probe.Layers), len(taps)}, layer.Attention.Shape, layer.Intent.Shape, layer.Gate.Shape, taps[9].Shape)
	if want := []int{2, 10, 2, 5, 5, 5, 32, 5, 64, 32, 5}; !slices.Equal(got, want) || layer.Name != "blocks.1" || taps[9].Name != "blocks.1.mlp.conv_gate" {
		t.Errorf("%s and %s: got the sizes %v, want %v", layer.Name, taps[9].Name, got, want)
	}
	for query, row := range layer.Attention.At(1).Rows() {
		wantClose(t, "attention to the past, and to the future", []float32{float32(sumOf(row[:query+1])), float32(sumOf(row[query+1:]))}, []float32{1, 0}, 1e-5)
	}
	if !(layer.Participation > 1 && layer.Participation <= 4) {
		t.Errorf("five tokens have the participation ratio %g", layer.Participation)
	}
}

func TestParticipationRatio(t *testing.T) {
	for want, x := range map[float32][][]float32{
		0:        {{7, 7, 7}, {7, 7, 7}, {7, 7, 7}},
		1:        {{1, 2, 9}, {2, 4, 9}, {5, 10, 9}},
		25. / 17: {{2, 0, 9}, {-2, 0, 9}, {0, 1, 9}, {0, -1, 9}}, // eigenvalues in the ratio 4 : 1
	} {
		got := graph.MustExecOnce(testkit.CPU().Backend, participation, x).Value().(float32)
		wantClose(t, "the ratio", []float32{got}, []float32{want}, 1e-5)
	}
}
