package deltaslm

import (
	"math"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
)

// The optimizer groups beside arch.BaseGroup.
const (
	AmplitudeGroup = "amplitude"
	FrequencyGroup = "frequency"
	PhaseGroup     = "phase"
)

// The most cycles that a wave starts with across its axis.
const (
	matrixCycles   = 24
	selectorCycles = 2
)

// Matrix is one matrix of a stage: W_0 and the factors of its ΔW. With the
// basis None it has only a Base.
type Matrix struct {
	Base          *Node // [out, in]
	Rows, Columns *Node // [out, order] and [in, order]
	surface       *layers.Surface
}

// Scales returns the weight [n, order] of each harmonic at depths [n] in
// [−1, 1], or nil without a surface. ΔW is Rows · diag(scale) · Columnsᵀ.
func (m Matrix) Scales(depths *Node) *Node {
	if m.surface == nil {
		return nil
	}
	return m.surface.Scales(depths)
}

// Matrices returns a stage's matrices by name: query, key, value, output, up and down.
func (c Config) Matrices(p arch.Pass, stage int) map[string]Matrix {
	return c.matrices(p.In("stages", stage), stage)
}

func (c Config) matrices(p arch.Pass, stage int) map[string]Matrix {
	matrices := map[string]Matrix{}
	// Matrices of one shape that are named together share a surface, through its selector.
	add := func(surfaceName string, out, in int, names ...string) {
		var shared Matrix
		var selected *Node
		if c.Basis != None {
			s := c.surface(p.In("surfaces", surfaceName), stage, out+in, len(names) > 1)
			shared = Matrix{Rows: s.Sample(s.Row, out), Columns: s.Sample(s.Column, in), surface: &s}
			if len(names) > 1 {
				selected = s.SelectedRows(len(names), out)
			}
		}
		bound := math.Sqrt(0.9 * 6 / float64(out+in)) // Xavier, with gain √0.9
		for i, name := range names {
			m := shared
			m.Base = p.Weight(name, arch.Uniform(-bound, bound), out, in)
			if selected != nil {
				m.Rows = Squeeze(SliceAxis(selected, 0, AxisElem(i)), 0)
			}
			matrices[name] = m
		}
	}
	add("attention", c.Width, c.Width, "query", "key", "value", "output")
	add("up", 2*c.Hidden, c.Width, "up")
	add("down", c.Width, c.Hidden, "down")
	return matrices
}

func (c Config) surface(p arch.Pass, stage, fan int, withSelector bool) layers.Surface {
	axis := func(name string, cycles float64) layers.Axis {
		return layers.Axis{
			Frequency: p.Group(FrequencyGroup).In("frequency").Weight(name, arch.Uniform(-cycles/2, cycles/2), c.Order),
			Phase:     p.Group(PhaseGroup).In("phase").Weight(name, arch.Uniform(0, 1), c.Order),
		}
	}
	s := layers.Surface{
		Basis:     c.Basis,
		Amplitude: p.Group(AmplitudeGroup).Weight("amplitude", arch.Normal(math.Sqrt(2.7/float64(c.Order*fan))), c.Order),
		Row:       axis("row", matrixCycles),
		Column:    axis("column", matrixCycles),
		Depth:     axis("depth", c.DepthCycles[stage]),
	}
	if withSelector {
		s.Selector = axis("selector", selectorCycles)
	}
	return s
}

func (c Config) tracker(p arch.Pass) layers.Tracker {
	bound := 1 / math.Sqrt(float64(c.Width))
	return layers.Tracker{
		Value:      p.Weight("value.weight", arch.FanIn, c.State, c.Width),
		InputGate:  p.Weight("input_gate.weight", arch.FanIn, c.State, c.Width),
		InputBias:  p.Weight("input_gate.bias", arch.Uniform(-bound, bound), c.State),
		ForgetGate: p.Weight("forget_gate.weight", arch.FanIn, c.State, c.Width),
		ForgetBias: p.Weight("forget_gate.bias", arch.Uniform(-bound, bound), c.State),
		StateNorm:  p.Gain("state_norm.weight", c.State),
		Project:    p.Weight("project.weight", arch.FanIn, c.Order, c.State),
		OutputNorm: p.Gain("output_norm.weight", c.Order),
	}
}

// embeddingInit gives a frozen table about the scale of GPT-2's, for which it stands in.
func (c Config) embeddingInit() arch.Init {
	if c.FrozenEmbedding {
		return arch.Normal(0.1)
	}
	return arch.FanIn
}
