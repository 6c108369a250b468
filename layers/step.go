package layers

import (
	"reflect"

	"github.com/gomlx/compute"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
)

// The layers of this file take one token at a time, as decoding does. There the
// number of operators costs more than their arithmetic.

// Appended is x [batch, time, channels] after its history.
func Appended(history, x *Node) *Node {
	// XLA would fuse the product that makes x into the concatenation, where one thread does a whole sum.
	return Concatenate([]*Node{history, isolated(x)}, 1)
}

// ConvStep is CausalConv for the last token of window [batch, kernel, channels], giving [batch, 1, channels].
func ConvStep(window, taps *Node) *Node {
	byTap := InsertAxes(ConvertDType(Transpose(taps, 0, 1), wide(window).DType()), 0) // [1, kernel, channels]
	return ConvertDType(ReduceAndKeep(Mul(wide(window), byTap), ReduceSum, 1), window.DType())
}

// CachedAttention is MaskedAttention over keys and values that are kept as
// [batch, heads, slots, size], so that each head reads one stretch of memory.
func CachedAttention(q, keys, values, visible *Node) *Node {
	q, visible = HeadsFirst(q), InsertAxes(visible, 1)
	if interpreted(q) || dim(q, 2) > 1 {
		config := nn.FusedSDPAConfig{Scale: scoreScale(q), Mask: visible}
		return HeadsFirst(nn.FusedScaledDotProductAttention(q, keys, values, compute.AttentionAxesLayoutBHSD, &config))
	}
	// XLA fuses these sums with their neighbours, and cannot fuse matrix products.
	scores := MulScalar(ReduceSum(Mul(wide(q), wide(keys)), -1), scoreScale(q)) // [batch, heads, slots]
	scores = Where(BroadcastToDims(Squeeze(visible, 2), scores.Shape().Dimensions...), scores, Infinity(q.Graph(), scores.DType(), -1))
	shares := Exp(Sub(scores, ReduceAndKeep(scores, ReduceMax, -1)))
	shares = InsertAxes(Div(shares, ReduceAndKeep(shares, ReduceSum, -1)), -1)
	return ConvertDType(InsertAxes(ReduceSum(Mul(shares, wide(values)), 2), 1), q.DType())
}

// HeadsFirst turns [batch, time, heads, size] into [batch, heads, time, size], and back.
func HeadsFirst(x *Node) *Node {
	if dim(x, 1) == 1 || dim(x, 2) == 1 { // nothing moves
		return Reshape(x, dim(x, 0), dim(x, 2), dim(x, 1), dim(x, 3))
	}
	return Transpose(x, 1, 2)
}

// trackStep is Track for value and forget [batch, 1, state]: its recurrence as it is written.
func trackStep(value, forget, before *Node) (out, after *Node) {
	batch, heads := dim(before, 0), dim(before, 1)
	after = Add(Mul(Reshape(forget, batch, heads, TrackerHeadSize, 1), before), Reshape(value, batch, heads, 1, TrackerHeadSize))
	return ReshapeLike(ReduceSum(after, 2), value), after
}

// MapWeights returns a copy of weights with each floating-point node passed
// through f, in a fixed order. Weights is a node, or a slice or struct that
// holds nodes in exported fields.
func MapWeights[T any](weights T, f func(*Node) *Node) T {
	return mapFloats(reflect.ValueOf(weights), f).Interface().(T)
}
