package layers

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// Basis is the wave that a surface is made of. Its period is 1 and its range [−1, 1].
type Basis string

// The wave bases.
const (
	Triangle Basis = "triangle" // 1 − 4·|frac(u) − ½|
	Sine     Basis = "sine"     // sin(2πu)
)

// Axis is one direction of a surface: a wave for each of its harmonics.
type Axis struct {
	Frequency, Phase *Node // [order], in turns
}

// Grid returns n even steps from −1 to 1, where an axis is sampled. A single sample lies at −1.
func Grid(g *Graph, n int) *Node {
	return AddScalar(MulScalar(Iota(g, shapes.Make(dtypes.Float32, n), 0), 2/float64(max(n-1, 1))), -1)
}

// Waves samples every harmonic of an axis at the points at [n], giving [n, order].
func Waves(basis Basis, axis Axis, at *Node) *Node {
	at = InsertAxes(ConvertDType(at, axis.Frequency.DType()), 1)
	turns := Add(Mul(at, InsertAxes(axis.Frequency, 0)), InsertAxes(axis.Phase, 0))
	turns = Sub(turns, StopGradient(Floor(turns)))
	switch basis {
	case Triangle:
		return OneMinus(MulScalar(Abs(AddScalar(turns, -0.5)), 4))
	case Sine:
		return Sin(MulScalar(turns, 2*math.Pi))
	}
	exceptions.Panicf("layers.Waves: the basis is %q or %q, not %q", Triangle, Sine, basis)
	return nil
}

// Surface is a learned function of row, column and depth, and optionally of a
// selector that lets several matrices share it:
//
//	ΔW[r, c] at depth l = Σ_i amplitude_i · row_i(r) · column_i(c) · depth_i(l) [· selector_i(s)]
type Surface struct {
	Basis                        Basis
	Amplitude                    *Node // [order]
	Row, Column, Depth, Selector Axis
}

// Sample returns an axis's waves on its grid of n points, as [n, order].
func (s Surface) Sample(axis Axis, n int) *Node {
	return Waves(s.Basis, axis, Grid(s.Amplitude.Graph(), n))
}

// Scales returns the weight [n, order] of each harmonic at depths [n], which
// run from −1 at the first pass to 1 at the last and may lie between passes.
func (s Surface) Scales(depths *Node) *Node {
	return Mul(Waves(s.Basis, s.Depth, depths), InsertAxes(s.Amplitude, 0))
}

// SelectedRows returns the row waves [choices, n, order] of each of the
// matrices that the selector picks among.
func (s Surface) SelectedRows(choices, n int) *Node {
	return Mul(InsertAxes(s.Sample(s.Selector, choices), 1), InsertAxes(s.Sample(s.Row, n), 0))
}
