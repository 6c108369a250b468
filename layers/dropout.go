package layers

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// Dropout zeroes each element of x [batch, ...] with probability rate, and
// scales the rest to keep the mean.
//
// The mask of a row is a hash of that row's key in keys [batch] (uint32) and
// nothing else. Unlike GoMLX's dropout, which draws from a stateful generator,
// it is therefore the same when recomputed, resumed, or run in smaller batches.
func Dropout(x *Node, rate float64, keys *Node) *Node {
	if rate < 0 || rate >= 1 {
		exceptions.Panicf("layers.Dropout: the rate must be at least 0 and below 1, not %g", rate)
	}
	if rate == 0 {
		return x
	}
	g := x.Graph()
	places := Iota(g, shapes.Make(dtypes.Uint32, 1, x.Shape().Size()/dim(x, 0)), 1)
	noise := hash(BitwiseXor(hash(places), InsertAxes(hash(keys), 1)))
	keep := Reshape(GreaterOrEqual(noise, Const(g, uint32(rate*math.MaxUint32))), x.Shape().Dimensions...)
	return Where(keep, ConvertDType(MulScalar(wide(x), 1/(1-rate)), x.DType()), ZerosLike(x))
}

// hash is the finaliser of MurmurHash3: each bit of x flips half of the result's.
func hash(x *Node) *Node {
	fold := func(x *Node, bits uint32) *Node { return BitwiseXor(x, BitwiseShiftRightLogicalScalar(x, bits)) }
	x = Mul(fold(x, 16), Const(x.Graph(), uint32(0x85ebca6b)))
	x = Mul(fold(x, 13), Const(x.Graph(), uint32(0xc2b2ae35)))
	return fold(x, 16)
}
