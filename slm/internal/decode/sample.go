package decode

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Sampling says how a token is chosen. Its steps apply in the order of its
// fields, and the zero value of each leaves that step out.
type Sampling struct {
	// Penalty divides the positive logits, and multiplies the negative ones, of tokens that have occurred.
	Penalty float64
	// Temperature divides the logits. At 0 the likeliest token is taken.
	Temperature float64
	// TopK keeps that many of the likeliest tokens, and TopP the fewest that make
	// up that share. Tokens that tie with a kept one are kept too.
	TopK int
	TopP float64
}

// sampler is the steps of a Sampling, which shape the graph. Their numbers are
// an input, so that changing one compiles nothing.
type sampler struct {
	penalty, random, topK, topP bool
	fanBits                     int // see least
}

// drawsPerToken is how many uniform numbers choose one token.
const drawsPerToken = 2

func (e *Engine) sampler(s Sampling) (sampler, tensor.Tensor) {
	steps := sampler{penalty: s.Penalty != 0 && s.Penalty != 1, random: s.Temperature > 0 && s.TopK != 1, fanBits: 1}
	if steps.random {
		steps.topK, steps.topP = s.TopK > 0 && s.TopK < e.Model.Dimensions().Vocab, s.TopP > 0 && s.TopP < 1
	}
	if e.stride > 1 {
		steps.fanBits = 6
	}
	// Beyond these bounds a number changes nothing but could overflow.
	bounded := func(x float64) float32 { return float32(max(1e-18, min(x, 1e18))) }
	return steps, tensor.Of([]float32{bounded(s.Penalty), bounded(s.Temperature), float32(s.TopK), bounded(s.TopP)}, 4)
}

// choose picks a token [batch, 1] from logits [batch, vocab]. Seen marks the
// tokens that have occurred, and noise [batch, drawsPerToken] is uniform in [0, 1).
func (s sampler) choose(logits, seen, numbers, noise *Node) *Node {
	number := func(i int) *Node { return Reshape(Slice(numbers, AxisElem(i))) }
	penalty, temperature, topK, topP := number(0), number(1), number(2), number(3)
	if s.penalty {
		logits = Where(seen, Where(IsPositive(logits), Div(logits, penalty), Mul(logits, penalty)), logits)
	}
	if !s.random {
		return InsertAxes(ArgMax(logits, 1, dtypes.Int32), 1)
	}
	gaps := Sub(ReduceAndKeep(logits, ReduceMax, 1), logits)
	weights := Exp(MaxScalar(Div(gaps, Neg(temperature)), leastLogWeight))
	keep := func(limit *Node) { weights = Where(LessOrEqual(gaps, limit), weights, ZerosLike(weights)) }
	keep(MulScalar(temperature, -leastLogWeight))
	if s.topK {
		keep(s.least(gaps, OnesLike(gaps), topK))
	}
	if s.topP {
		keep(s.least(gaps, weights, Mul(ReduceAndKeep(weights, ReduceSum, 1), topP)))
	}
	return drawInTwo(weights, noise)
}

// leastLogWeight is where a token stops counting, ahead of float32's slow subnormal numbers.
const leastLogWeight = -60

// least returns the least limit [batch, 1] for which the weights of the gaps
// within it add up to target. Both are [batch, vocab], and neither is negative.
//
// Sorting the vocabulary takes as long as the model does. Floats that are not
// negative are ordered like their bits, so this finds the limit's bits from the
// top, fanBits at a time: one on the CPU, where work costs, and many on a GPU,
// where rounds do.
func (s sampler) least(gaps, weights, target *Node) *Node {
	g, batch := gaps.Graph(), gaps.Shape().Dim(0)
	gaps, weights = InsertAxes(gaps, 1), InsertAxes(weights, 1) // [batch, 1, vocab]
	found := Zeros(g, shapes.Make(dtypes.Int32, batch, 1))
	for left := 31; left > 0; {
		bits := min(s.fanBits, left)
		left -= bits
		// For each value of these bits but the last, the highest limit that has it.
		tops := make([]int32, 1<<bits-1)
		for i := range tops {
			tops[i] = int32((i+1)<<left - 1)
		}
		limits := MinScalar(Add(found, Const(g, [][]int32{tops})), math.Float32bits(math.MaxFloat32))
		within := LessOrEqual(gaps, InsertAxes(Bitcast(limits, dtypes.Float32), 2))
		sums := ReduceSum(Where(within, BroadcastToDims(weights, within.Shape().Dimensions...), ScalarZero(g, dtypes.Float32)), 2)
		short := ReduceAndKeep(ConvertDType(LessThan(sums, target), dtypes.Int32), ReduceSum, 1)
		found = Add(found, MulScalar(short, 1<<left))
	}
	return Bitcast(MinScalar(found, math.Float32bits(math.MaxFloat32)), dtypes.Float32)
}

// drawInTwo draws a block of tokens and then a token in it, since a running sum
// over the whole vocabulary would be slow and would round the rare tokens away.
func drawInTwo(weights, noise *Node) *Node {
	const size = 128
	g, batch, vocab := weights.Graph(), weights.Shape().Dim(0), weights.Shape().Dim(1)
	blocks := Reshape(Pad(weights, ScalarZero(g, dtypes.Float32), PadAxis{}, PadAxis{End: -vocab & (size - 1)}), batch, -1, size)
	block := draw(ReduceSum(blocks, 2), SliceAxis(noise, 1, AxisElem(0)))
	return Add(MulScalar(block, size), draw(pick(blocks, block), SliceAxis(noise, 1, AxisElem(1))))
}

// draw returns an index [batch, 1] into weights [batch, n] with a chance in
// proportion to its weight. However the sums round, a weight of 0 is never drawn.
func draw(weights, uniform *Node) *Node {
	sums := CumSum(weights, 1)
	sums = Where(IsPositive(weights), sums, Scalar(sums.Graph(), dtypes.Float32, -1))
	reached := GreaterOrEqual(sums, Mul(uniform, ReduceAndKeep(sums, ReduceMax, 1)))
	places := Iota(sums.Graph(), shapes.Make(dtypes.Int32, sums.Shape().Dimensions...), 1)
	return ReduceAndKeep(Where(reached, places, Const(sums.Graph(), int32(sums.Shape().Dim(1)-1))), ReduceMin, 1)
}

// pick returns x[i, index[i]] for each row i, with index [batch, 1].
func pick(x, index *Node) *Node { return Gather(x, Concatenate([]*Node{IotaLike(index, 0), index}, 1)) }

// logProbs returns the log-softmax [batch] of logits [batch, vocab] at tokens [batch, 1].
func logProbs(logits, tokens *Node) *Node { return Sub(pick(logits, tokens), logSum(logits)) }

func logSum(logits *Node) *Node {
	peak := ReduceMax(logits, 1)
	return Add(peak, Log(ReduceSum(Exp(MaxScalar(Sub(logits, InsertAxes(peak, 1)), leastLogWeight)), 1)))
}
