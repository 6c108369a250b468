package layers

import (
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// dim is the size of an axis, counted from the end when negative.
func dim(x *Node, axis int) int { return x.Shape().Dim(axis) }

// shapeOf words a node's shape for an error.
func shapeOf(x *Node) string {
	if x == nil {
		return "nil"
	}
	return x.Shape().String()
}

// withLast is x's shape with its last axis replaced by the given ones.
func withLast(x *Node, last ...int) []int {
	return slices.Concat(x.Shape().Dimensions[:x.Rank()-1], last)
}

// span is positions [from, to) of one axis.
func span(x *Node, axis, from, to int) *Node { return SliceAxis(x, axis, AxisRange(from, to)) }

// padded adds zeros before and after one axis.
func padded(x *Node, axis, before, after int) *Node {
	if before == 0 && after == 0 {
		return x
	}
	axes := make([]PadAxis, x.Rank())
	axes[MustAdjustAxis(axis, x)] = PadAxis{Start: before, End: after}
	return Pad(x, ScalarZero(x.Graph(), x.DType()), axes...)
}

// wide converts half precision to float32, and leaves wider types alone.
func wide(x *Node) *Node {
	if x.DType().IsHalfPrecision() {
		return ConvertDType(x, dtypes.Float32)
	}
	return x
}

// interpreted reports whether x's graph runs on the Go backend. That backend
// makes a pass over memory for each operator, so it is fastest with its own
// compound operators, while XLA is fastest with simple ones that it can fuse.
func interpreted(x *Node) bool {
	return x.Graph().Backend().Capabilities().Operations[compute.OpTypeFusedRoPE]
}

// manyOnXLA reports whether x has more than one token and is compiled by XLA.
func manyOnXLA(x *Node) bool { return !interpreted(x) && x.Shape().Size() > dim(x, -1) }

// SplitHeads turns [..., heads·size] into [..., heads, size].
func SplitHeads(x *Node, heads int) *Node { return Reshape(x, withLast(x, heads, dim(x, -1)/heads)...) }

// MergeHeads turns [..., heads, size] into [..., heads·size].
func MergeHeads(x *Node) *Node {
	return Reshape(x, append(slices.Clone(x.Shape().Dimensions[:x.Rank()-2]), dim(x, -2)*dim(x, -1))...)
}

// PadHeads turns [..., heads·size] into [..., heads·(size+spare)], with zeros at the end of each head.
func PadHeads(x *Node, heads, spare int) *Node {
	if heads < 1 || dim(x, -1)%heads != 0 || spare < 0 {
		exceptions.Panicf("layers.PadHeads: %s cannot be %d heads with %d channels added to each", x.Shape(), heads, spare)
	}
	if spare == 0 {
		return x
	}
	return MergeHeads(padded(SplitHeads(x, heads), -1, 0, spare))
}

// flat turns [..., channels] into [tokens, channels].
func flat(x *Node) *Node { return Reshape(x, -1, dim(x, -1)) }

// Chunks cuts the last axis of x into consecutive parts of the given sizes.
//
// Its gradient is one concatenation. That of graph.Split pads every part back
// to full size and adds them up.
func Chunks(x *Node, sizes ...int) []*Node {
	parts, gradients := make([]*Node, len(sizes)), make([]*Node, len(sizes))
	x = IdentityWithCustomGradient(x, func(_, _ *Node) *Node {
		defer clear(gradients)
		for i, part := range parts {
			if gradients[i] == nil {
				gradients[i] = ZerosLike(part)
			}
		}
		return Concatenate(gradients, -1)
	})
	from := 0
	for i, size := range sizes {
		parts[i] = IdentityWithCustomGradient(span(x, -1, from, from+size), func(_, dy *Node) *Node {
			gradients[i] = dy
			return dy
		})
		from += size
	}
	return parts
}

// Unstack returns the rows of x [n, channels], each stored by itself. XLA would otherwise cut
// a row out inside each kernel that reads it, and so compile and tune that kernel n times.
func Unstack(x *Node) []*Node {
	if x.Rank() != 2 {
		exceptions.Panicf("layers.Unstack: x must be [n, channels], not %s", x.Shape())
	}
	return together(Chunks(Reshape(x, -1), slices.Repeat([]int{dim(x, 1)}, dim(x, 0))...)...)
}

// together makes XLA finish and store all the nodes before anything reads one of them.
func together(nodes ...*Node) []*Node {
	if interpreted(nodes[0]) {
		return nodes
	}
	return OptimizationBarriers(nodes...)
}

// isolated makes XLA store x, where it would otherwise fuse its computation into what reads it.
func isolated(x *Node) *Node { return together(x)[0] }
