package slm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
)

// SurfaceOptions pick one matrix of a DeltaSLM at one depth.
type SurfaceOptions struct {
	Stage int
	// Matrix is "query", "key", "value", "output", "up" or "down".
	Matrix string
	// Pass runs from 0 to the stage's last pass, and may lie between two.
	Pass float64
	// Harmonics keeps only the first that many; 0 keeps all.
	Harmonics int
	// Basis draws the same harmonics with another wave; empty means the model's own.
	Basis layers.Basis
	// InPhase shifts the waves of another Basis by a quarter turn, so that they peak where the model's own do.
	InPhase bool
	// Multipliers [order] bend the surface as they did for one token: a row of Probe.Multipliers.
	Multipliers []float32
}

// Surface is a matrix at one depth, with its parts.
type Surface struct {
	// Base is W_0, Delta is ΔW, and Sum is the matrix that the pass uses. All are [out, in].
	Base  Array `json:"base"`
	Delta Array `json:"delta"`
	Sum   Array `json:"sum"`
	// Delta is Rows [out, order] · diag(Scales [order]) · Columnsᵀ [order, in].
	// They are empty for a model without surfaces, whose Delta is zero.
	Rows    Array `json:"rows"`
	Scales  Array `json:"scales"`
	Columns Array `json:"columns"`
}

var matrixNames = []string{"query", "key", "value", "output", "up", "down"}

func (s SurfaceOptions) check(c deltaslm.Config) error {
	if err := arch.Within(0, len(c.Passes)-1, map[string]int{"stage": s.Stage}); err != nil {
		return err
	}
	switch last := c.Passes[s.Stage] - 1; {
	case !slices.Contains(matrixNames, s.Matrix):
		return fmt.Errorf("the matrix is %q; it must be one of %s", s.Matrix, strings.Join(matrixNames, ", "))
	case !(s.Pass >= 0 && s.Pass <= float64(last)):
		return fmt.Errorf("pass is %g; in stage %d it must be from 0 to %d", s.Pass, s.Stage, last)
	case s.Basis != "" && s.Basis != layers.Triangle && s.Basis != layers.Sine:
		return fmt.Errorf("basis is %q; it must be %q or %q", s.Basis, layers.Triangle, layers.Sine)
	case c.Basis == deltaslm.None && (s.Basis != "" || s.Harmonics != 0 || s.Multipliers != nil):
		return fmt.Errorf("this model has the basis %q and so no harmonics; leave basis, harmonics and multipliers out", c.Basis)
	case s.Multipliers != nil && len(s.Multipliers) != c.Order:
		return fmt.Errorf("there are %d multipliers; give one for each of the %d harmonics", len(s.Multipliers), c.Order)
	}
	return arch.Within(0, max(c.Order, 0), map[string]int{"harmonics": s.Harmonics})
}

// Surface builds a slice of a DeltaSLM's surfaces, which the model itself never does.
func (m *Model) Surface(ctx context.Context, s SurfaceOptions) (Surface, error) {
	c, ok := m.stored.Config.(deltaslm.Config)
	if !ok {
		return Surface{}, fmt.Errorf("only DeltaSLM has surfaces, and this model is a %s", m.stored.Config.Architecture())
	}
	if err := s.check(c); err != nil {
		return Surface{}, err
	}
	peak := map[layers.Basis]float64{layers.Sine: 0.25, layers.Triangle: 0.5} // in turns
	shift := peak[cmp.Or(s.Basis, c.Basis)] - peak[c.Basis]
	c.Basis = cmp.Or(s.Basis, c.Basis)
	results, err := m.compute(ctx, "a surface", func(g *Graph, p arch.Pass) []*Node {
		if stored := p.Lookup; s.InPhase && shift != 0 {
			p.Lookup = func(w arch.Weight) *Node {
				if w.Group == deltaslm.PhaseGroup {
					return AddScalar(stored(w), shift)
				}
				return stored(w)
			}
		}
		matrix := c.Matrices(p, s.Stage)[s.Matrix]
		if c.Basis == deltaslm.None {
			return []*Node{matrix.Base, ZerosLike(matrix.Base), matrix.Base}
		}
		factors := slices.Repeat([]float32{1}, c.Order)
		copy(factors, s.Multipliers)
		clear(factors[cmp.Or(s.Harmonics, c.Order):])
		depth := 2*s.Pass/math.Max(float64(c.Passes[s.Stage]-1), 1) - 1
		scales := Mul(matrix.Scales(Const(g, []float32{float32(depth)})), Const(g, [][]float32{factors}))
		delta := layers.Linear(Mul(matrix.Rows, scales), matrix.Columns)
		return []*Node{matrix.Base, delta, Add(matrix.Base, delta), matrix.Rows, Squeeze(scales, 0), matrix.Columns}
	})
	var arrays [6]Array
	for i, result := range results {
		arrays[i] = arrayOf(fmt.Sprintf("stages.%d.%s.%s", s.Stage, s.Matrix, []string{"base", "delta", "sum", "rows", "scales", "columns"}[i]), result)
	}
	return Surface{arrays[0], arrays[1], arrays[2], arrays[3], arrays[4], arrays[5]}, err
}
