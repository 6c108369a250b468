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
	factor := rmsFactor(y)
	y = IdentityWithCustomGradient(y, func(y, dy *Node) *Node { return Add(dy, throughFactor(y, factor, y, dy)) })
	y = Mul(y, factor)
	if gain != nil {
		y = Mul(y, ExpandLeftToRank(gain, y.Rank()))
	}
	return ConvertDType(y, x.DType())
}

// rmsFactor is what RMSNorm multiplies each row of x by, as [..., 1]. Its gradient is left to throughFactor.
func rmsFactor(x *Node) *Node {
	factor := Rsqrt(AddScalar(ReduceMean(Square(wide(x)), -1), normEpsilon))
	if x.Rank() == 4 && dim(x, 1) > 1 {
		// Heads go on to RoPE. XLA would give their norm a Triton kernel of its own, with a float32 result.
		factor = isolated(factor)
	}
	return InsertAxes(StopGradient(factor), -1)
}

// throughFactor returns the gradient that x gets through its rmsFactor, in one sum where autodiff makes
// several kernels. It takes any y, with its gradient, for which scaling a row is the same as scaling its factor.
func throughFactor(x, factor, y, dy *Node) *Node {
	return scaled(x, ReduceAndKeep(Mul(Mul(wide(dy), wide(y)), DivScalar(Square(factor), -dim(x, -1))), ReduceSum, -1))
}
