package layers

import (
	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
	"github.com/gomlx/gomlx/support/exceptions"
)

// Linear multiplies x [..., in] by weight [out, in], giving [..., out].
func Linear(x, weight *Node) *Node {
	if weight.Rank() != 2 || dim(x, -1) != dim(weight, 1) {
		exceptions.Panicf("layers.Linear: x is %s, so weight must be [out, %d], not %s", x.Shape(), dim(x, -1), weight.Shape())
	}
	if stored, ok := narrowOf(weight); ok {
		return stored.linear(x)
	}
	narrow := ConvertDType(weight, x.DType())
	if !x.DType().IsHalfPrecision() {
		return nn.Dense(x, narrow, nil, compute.DenseLayoutOutputsInput)
	}
	// Left to itself GoMLX runs the backward products in float32, at half the speed.
	rows := flat(x)
	y := WithGradient(product(rows, 1, narrow, 1, x.DType()), []*Node{rows, weight}, func(dy *Node) []*Node {
		return []*Node{product(dy, 1, narrow, 0, x.DType()), product(dy, 0, rows, 0, weight.DType())}
	})
	return Reshape(y, withLast(x, dim(weight, 0))...)
}

// product multiplies two matrices along the given axes, summing in float32 at least.
func product(a *Node, axisA int, b *Node, axisB int, result dtypes.DType) *Node {
	return Dot(a, b).WithOutputDType(result).General([]int{axisA}, nil, []int{axisB}, nil)
}

// Affine is Linear plus a bias [out].
func Affine(x, weight, bias *Node) *Node {
	return Add(Linear(x, weight), ExpandLeftToRank(ConvertDType(bias, x.DType()), x.Rank()))
}

// AddResidual returns x + branch. Where the branch ends in Linear, XLA adds
// inside that product, and with graph.Add it would first make a copy of x.
func AddResidual(x, branch *Node) *Node {
	if !manyOnXLA(x) {
		return Add(x, branch)
	}
	return ReshapeLike(Add(flat(branch), flat(x)), x)
}

// Embed looks up integer tokens [...] in table [vocab, width], giving
// [..., width] in dtype. A token outside the table is read as the nearest one
// inside, so check ids where they enter the program.
func Embed(table, tokens *Node, dtype dtypes.DType) *Node {
	if stored, ok := narrowOf(table); ok {
		return ConvertDType(stored.rows(InsertAxes(tokens, -1)), dtype)
	}
	return ConvertDType(Gather(table, InsertAxes(tokens, -1)), dtype)
}
