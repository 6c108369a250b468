package layers

import (
	"math"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
	"github.com/gomlx/gomlx/support/exceptions"
)

// Attention is causal softmax attention, scaled by 1/√size, over queries, keys
// and values of shape [batch, time, heads, size].
//
// With document numbers docs [batch, time], a token sees its own document
// only; nil means one document a row. A document is one unbroken run of a
// number. In half precision the scaled scores must then stay within ±200,
// which normalised queries and keys do by a wide margin.
//
// On CUDA, half precision with a size divisible by 8 runs as flash attention.
// The result has v's shape, and v may have SpareChannels more than q and k.
func Attention(q, k, v, docs *Node) *Node {
	size := dim(v, -1)
	if spare := SpareChannels(q.DType(), docs); size != dim(q, -1) && size != dim(q, -1)+spare {
		exceptions.Panicf("layers.Attention: q is %s with %d SpareChannels, which does not fit v, %s", q.Shape(), spare, v.Shape())
	}
	config := nn.FusedSDPAConfig{Scale: scoreScale(q), Causal: true}
	if docs != nil {
		if !q.DType().IsHalfPrecision() {
			return MaskedAttention(q, k, v, CausalMask(docs))
		}
		// Flash attention takes no mask, so the documents go into extra channels.
		queryTag, keyTag := documentTags(docs, documentPenalty/config.Scale)
		q, k = tagged(q, queryTag), tagged(k, keyTag)
		v = padded(v, -1, 0, dim(q, -1)-size)
	}
	return span(nn.FusedScaledDotProductAttention(q, k, v, compute.AttentionAxesLayoutBSHD, &config), -1, 0, size)
}

// SpareChannels is the number of channels that Attention adds to each head of
// the values, and then cuts off its result. A caller saves that pass by adding
// them itself with PadHeads, also to the matrix that reads the result.
func SpareChannels(dtype dtypes.DType, docs *Node) int {
	if docs == nil || !dtype.IsHalfPrecision() {
		return 0
	}
	return tagChannels
}

// MaskedAttention is softmax attention of q [batch, queries, heads, size] over
// k and v [batch, keys, heads, size], where visible [batch, queries, keys] says
// which keys each query sees. It serves decoding from a cache.
func MaskedAttention(q, k, v, visible *Node) *Node {
	if dim(v, -1) != dim(q, -1) {
		exceptions.Panicf("layers.MaskedAttention: the heads of q, %s, and of v, %s, must have one size", q.Shape(), v.Shape())
	}
	return nn.FusedScaledDotProductAttention(q, k, v, compute.AttentionAxesLayoutBSHD,
		&nn.FusedSDPAConfig{Scale: scoreScale(q), Mask: InsertAxes(visible, 2)})
}

// AttentionWeights returns the share [batch, heads, queries, keys] that
// MaskedAttention gives to each key.
func AttentionWeights(q, k, visible *Node) *Node {
	scores := MulScalar(Einsum("bqhd,bkhd->bhqk", wide(q), wide(k)), scoreScale(q))
	return MaskedSoftmax(scores, BroadcastToDims(InsertAxes(visible, 1), scores.Shape().Dimensions...), -1)
}

// CausalMask says, as [batch, time, time], whether the token on axis 2 is in
// the same document as the one on axis 1 and not after it.
func CausalMask(docs *Node) *Node {
	square := shapes.Make(dtypes.Int32, dim(docs, 0), dim(docs, 1), dim(docs, 1))
	ordered := GreaterOrEqual(Iota(docs.Graph(), square, 1), Iota(docs.Graph(), square, 2))
	return LogicalAnd(ordered, Equal(InsertAxes(docs, 2), InsertAxes(docs, 1)))
}

func scoreScale(q *Node) float64 { return 1 / math.Sqrt(float64(dim(q, -1))) }

const (
	// documentPenalty is the least that another document's scaled score loses:
	// enough for its weight to be exactly 0 in float32.
	documentPenalty = 512
	tagChannels     = 8 // flash attention wants a multiple of 8
	tagDigits       = tagChannels - 2
	maxTagBase      = 7 // bfloat16 holds whole numbers up to 256, and 6 digits' squares sum to 216
)

// documentTags returns tags [batch, time, tagChannels] for queries and keys
// whose product is 0 within a document, and −penalty or less across two.
//
// With a and b the digits of two documents' numbers, the product is
// −penalty·‖a − b‖². Digits are small, so that every term is exact in half
// precision, and the score beside them keeps its own precision.
func documentTags(docs *Node, penalty float64) (queries, keys *Node) {
	g, length := docs.Graph(), dim(docs, 1)
	base := math.Ceil(math.Pow(float64(length), 1.0/tagDigits))
	if base > maxTagBase {
		exceptions.Panicf("layers.Attention: rows with documents hold at most %.0f tokens, not %d", math.Pow(maxTagBase, tagDigits), length)
	}
	before := span(Concatenate([]*Node{span(docs, 1, 0, 1), docs}, 1), 1, 0, length)
	number := CumSum(ConvertDType(NotEqual(docs, before), dtypes.Int32), 1) // from 0, so below length
	places := make([]int32, tagDigits)
	for i := range places {
		places[i] = int32(math.Pow(base, float64(i)))
	}
	digits := Div(InsertAxes(number, -1), Reshape(Const(g, places), 1, 1, tagDigits))
	digits = ConvertDType(Rem(digits, Scalar(g, dtypes.Int32, base)), dtypes.Float32)
	norm := ReduceAndKeep(Square(digits), ReduceSum, -1)

	root := math.Exp2(math.Ceil(math.Log2(penalty) / 2)) // a power of two scales exactly
	tags := OptimizationBarriers(
		MulScalar(Concatenate([]*Node{MulScalar(digits, 2), Neg(norm), Neg(OnesLike(norm))}, -1), root),
		MulScalar(Concatenate([]*Node{digits, OnesLike(norm), norm}, -1), root))
	return StopGradient(tags[0]), StopGradient(tags[1])
}

// tagged appends tag [batch, time, tagChannels] to every head of x.
func tagged(x, tag *Node) *Node {
	tag = BroadcastToDims(InsertAxes(ConvertDType(tag, x.DType()), 2), withLast(x, tagChannels)...)
	return Concatenate([]*Node{x, tag}, -1)
}
