package layers

import (
	"reflect"

	. "github.com/gomlx/gomlx/core/graph"
)

// The layers of this file take one token at a time, as decoding does. There the
// number of operators costs more than their arithmetic.

// ConvStep is CausalConv for the last token of window [batch, kernel, channels], giving [batch, 1, channels].
func ConvStep(window, taps *Node) *Node {
	byTap := InsertAxes(ConvertDType(Transpose(taps, 0, 1), wide(window).DType()), 0) // [1, kernel, channels]
	return ConvertDType(ReduceAndKeep(Mul(wide(window), byTap), ReduceSum, 1), window.DType())
}

// AttentionStep is MaskedAttention for one query a row: q [batch, 1, heads, size].
func AttentionStep(q, k, v, visible *Node) *Node {
	if interpreted(q) {
		return MaskedAttention(q, k, v, visible)
	}
	// As matrix products, XLA would first copy the whole cache into another order.
	scores := MulScalar(ReduceSum(Mul(wide(q), wide(k)), -1), scoreScale(q)) // [batch, keys, heads]
	scores = Where(Squeeze(visible, 1), scores, Infinity(q.Graph(), scores.DType(), -1))
	shares := Exp(Sub(scores, ReduceAndKeep(scores, ReduceMax, 1)))
	shares = InsertAxes(Div(shares, ReduceAndKeep(shares, ReduceSum, 1)), -1)
	return ConvertDType(ReduceAndKeep(Mul(shares, wide(v)), ReduceSum, 1), q.DType())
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
