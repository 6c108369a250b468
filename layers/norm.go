package layers

import (
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

const normEpsilon = 1e-6

// RMSNorm scales the last axis of x to a mean square of 1, then multiplies it
// by gain [channels], which may be nil. The statistics are kept in float32.
func RMSNorm(x, gain *Node) *Node {
	y := wide(x)
	if gain != nil {
		gain = ConvertDType(gain, y.DType())
	}
	if interpreted(x) {
		return ConvertDType(nn.RMSNorm(y, gain, []int{x.Rank() - 1}, normEpsilon, 0, dtypes.InvalidDType), x.DType())
	}
	// nn.RMSNorm divides each element, where one reciprocal a row will do.
	y = normed(y, Mul)
	if gain != nil {
		y = Mul(y, ExpandLeftToRank(gain, y.Rank()))
	}
	return ConvertDType(y, x.DType())
}

// normed returns times(x, factor), where factor [..., 1] is what RMSNorm multiplies each
// row of x by. Each row of the result must be proportional to its factor.
//
// The gradient through the factor is then one sum over the result, where autodiff would make several kernels.
func normed(x *Node, times func(x, factor *Node) *Node) *Node {
	factor := Rsqrt(AddScalar(ReduceMean(Square(wide(x)), -1), normEpsilon))
	if x.Rank() == 4 && dim(x, 1) > 1 {
		// Heads go on to RoPE. XLA would give their norm a Triton kernel of its own, with a float32 result.
		factor = isolated(factor)
	}
	factor = InsertAxes(StopGradient(factor), -1)
	var pull *Node // of each row of x towards 0
	y := times(IdentityWithCustomGradient(x, func(_, dx *Node) *Node { return Sub(dx, scaled(x, pull)) }), factor)
	return IdentityWithCustomGradient(y, func(_, dy *Node) *Node {
		pull = ReduceAndKeep(Mul(Mul(wide(dy), wide(y)), DivScalar(Square(factor), dim(x, -1))), ReduceSum, -1)
		return dy
	})
}
