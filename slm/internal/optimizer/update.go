package optimizer

import (
	"math"
	"slices"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
)

// The optimizers.
const (
	AdamW = "adamw"
	Muon  = "muon" // on matrices other than embeddings, with AdamW on the rest
)

// Settings are an optimizer's constants.
type Settings struct {
	Name     string           `json:"name"`
	Groups   map[string]Group `json:"groups"`
	Beta1    float64          `json:"beta1"`
	Beta2    float64          `json:"beta2"`
	MuonRate float64          `json:"muon_rate"`
	Momentum float64          `json:"momentum"` // Muon's
	Clip     float64          `json:"clip"`     // the most that the gradient's global norm may be; 0 for no limit
}

// Group is AdamW's peak rate and the decoupled weight decay for some of the weights.
type Group struct {
	Rate  float64 `json:"rate"`
	Decay float64 `json:"decay"`
}

const adamEpsilon = 1e-8

// Step is what changes from one update to the next.
type Step struct {
	Number *Node // int32, from 0
	Rates  *Node // [stacks], from Optimizer.Rates
	Loss   *Node
	// Born gives, for each place along a weight's last axis, the step at which its
	// optimizer state began: AdamW's bias correction counts from there.
	Born func(name string) []int32
	// DType is the precision of Muon's matrix products.
	DType dtypes.DType
}

// Rates returns each stack's rate at a share of its peak. They are an input of
// the graph, so that runs at different rates share one compiled program.
func (o *Optimizer) Rates(scale float64) []float32 {
	rates := make([]float32, len(o.stacks))
	for i, s := range o.stacks {
		peak := o.settings.Groups[s.weights[0].Group].Rate
		if s.muon {
			peak = o.settings.MuonRate
		}
		rates[i] = float32(scale) * float32(peak)
	}
	return rates
}

// Update returns the next state, and the norm of the gradients that Gather stacked.
// If that norm or the loss is not finite, the state stays as it is.
func (o *Optimizer) Update(state, gradients []*Node, step Step) (next []*Node, norm *Node) {
	norm = ScalarZero(step.Loss.Graph(), dtypes.Float32)
	for _, gradient := range gradients {
		norm = Add(norm, ReduceAllSum(Square(gradient)))
	}
	norm = Sqrt(norm)
	for i, s := range o.stacks {
		gradient, group := gradients[i], o.settings.Groups[s.weights[0].Group]
		if clip := o.settings.Clip; clip > 0 {
			gradient = Mul(gradient, MinScalar(MulScalar(Reciprocal(AddScalar(norm, 1e-6)), clip), 1))
		}
		weights, kept := state[len(next)], state[len(next)+1:]
		var direction *Node
		if s.muon {
			direction, kept = o.muon(gradient, kept[0], step.DType)
		} else {
			direction, kept = o.adam(gradient, kept[0], kept[1], s.age(step))
		}
		rate := Reshape(Slice(step.Rates, AxisElem(i)))
		weights = Sub(Mul(weights, OneMinus(MulScalar(rate, group.Decay))), Mul(direction, rate))
		next = append(append(next, weights), kept...)
	}
	finite := LogicalAnd(IsFinite(norm), IsFinite(step.Loss))
	for i := range next {
		next[i] = Where(finite, next[i], state[i])
	}
	return next, norm
}

// age counts the updates of a stack's state, this one included. It is a scalar
// unless growth has made some of the stack younger.
func (s stack) age(step Step) *Node {
	var born []int32
	for _, w := range s.weights {
		born = append(born, step.Born(w.Name)...)
	}
	start := Const(step.Number.Graph(), born[0])
	if slices.Min(born) < slices.Max(born) {
		shape := slices.Repeat([]int{1}, 1+len(s.weights[0].Shape))
		shape[0], shape[len(shape)-1] = len(s.weights), len(born)/len(s.weights)
		start = Reshape(Const(step.Number.Graph(), born), shape...)
	}
	return ConvertDType(OnePlus(Sub(step.Number, start)), dtypes.Float32)
}

func (o *Optimizer) adam(gradient, mean, square, age *Node) (direction *Node, kept []*Node) {
	mean, square = blend(mean, gradient, o.settings.Beta1), blend(square, Square(gradient), o.settings.Beta2)
	unbiased := func(x *Node, beta float64) *Node {
		if beta == 0 {
			return x
		}
		return Mul(x, Reciprocal(Neg(Expm1(MulScalar(age, math.Log(beta)))))) // x / (1 − β^age)
	}
	direction = Div(unbiased(mean, o.settings.Beta1), AddScalar(Sqrt(unbiased(square, o.settings.Beta2)), adamEpsilon))
	return direction, []*Node{mean, square}
}

// blend is a moving average's next value.
func blend(average, x *Node, keep float64) *Node {
	return Add(MulScalar(average, keep), MulScalar(x, 1-keep))
}

func (o *Optimizer) muon(gradient, momentum *Node, dtype dtypes.DType) (direction *Node, kept []*Node) {
	momentum = blend(momentum, gradient, o.settings.Momentum)
	nesterov := blend(momentum, gradient, o.settings.Momentum)
	out, in := float64(gradient.Shape().Dim(1)), float64(gradient.Shape().Dim(2))
	return MulScalar(orthogonalize(nesterov, dtype), math.Sqrt(max(1, out/in))), []*Node{momentum}
}

// orthogonalize moves the singular values of each matrix in x [n, rows, columns]
// to about 1, by five Newton–Schulz steps with Keller Jordan's coefficients.
func orthogonalize(x *Node, dtype dtypes.DType) *Node {
	const a, b, c = 3.4445, -4.7750, 2.0315
	// The Gram matrix is taken on the short side, without transposing a tall x.
	gram, apply, short := "nik,njk->nij", "nij,njk->nik", x.Shape().Dim(1)
	tall := x.Shape().Dim(1) > x.Shape().Dim(2)
	if tall {
		gram, short = "nki,nkj->nij", x.Shape().Dim(2)
	}
	diagonal := InsertAxes(DiagonalWithValue(Scalar(x.Graph(), dtypes.Float32, a), short), 0)
	x = ConvertDType(Mul(x, Reciprocal(AddScalar(Sqrt(ReduceAndKeep(Square(x), ReduceSum, 1, 2)), 1e-7))), dtype)
	for range 5 {
		g := Einsum(gram, x, x)
		squared := ConvertDType(Einsum(apply, g, g), dtypes.Float32)
		factor := ConvertDType(Add(diagonal, Add(MulScalar(ConvertDType(g, dtypes.Float32), b), MulScalar(squared, c))), dtype)
		if tall {
			x = Einsum(apply, x, factor)
		} else {
			x = Einsum(apply, factor, x)
		}
	}
	return ConvertDType(x, dtypes.Float32)
}
