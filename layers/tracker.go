package layers

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// TrackerHeadSize is the number of channels in a head of the tracker.
const TrackerHeadSize = 16

const leastForget = 1e-6

// Tracker holds the weights of DeltaSLM's sequence tracker: gated linear
// attention whose output bends the surfaces for each token.
type Tracker struct {
	Value, InputGate, ForgetGate *Node // [state, width]
	InputBias, ForgetBias        *Node // [state]
	StateNorm                    *Node // [state]
	Project                      *Node // [order, state]
	OutputNorm                   *Node // [order]
}

// Multipliers returns each token's factor [batch, time, order] for each
// harmonic, from x [batch, time, width]. Docs, before and after are as in Track.
func (w Tracker) Multipliers(x, docs, before *Node) (multipliers, after *Node) {
	value := Mul(wide(Linear(x, w.Value)), Sigmoid(wide(Affine(x, w.InputGate, w.InputBias))))
	forget := MaxScalar(Sigmoid(wide(Affine(x, w.ForgetGate, w.ForgetBias))), leastForget)
	state, after := Track(value, forget, docs, before)
	return OnePlus(RMSNorm(Linear(RMSNorm(state, w.StateNorm), w.Project), w.OutputNorm)), after
}

// Track runs the tracker's recurrence over value and forget [batch, time, state],
// with forget in (0, 1]. Each head of 16 channels has a 16×16 matrix S:
//
//	S_t[i, j] = forget_t[i] · S_{t−1}[i, j] + value_t[j]        out_t[j] = Σ_i S_t[i, j]
//
// S is zeroed where the document number in docs [batch, time] changes; nil means
// one document a row. Before [batch, heads, 16, 16] is S ahead of the first
// token, or nil for zeros, and after is S at the last.
//
// There is no loop over tokens: they are cut into chunks, and the sum is written
// out once within the chunks and once across them.
func Track(value, forget, docs, before *Node) (out, after *Node) {
	const size = TrackerHeadSize
	g, batch, length, heads := value.Graph(), dim(value, 0), dim(value, 1), dim(value, 2)/size
	if dim(value, 2)%size != 0 {
		exceptions.Panicf("layers.Track: the channels of %s must be a multiple of %d", value.Shape(), size)
	}
	if docs == nil {
		docs = Zeros(g, shapes.Make(dtypes.Int32, batch, length))
	}
	if before == nil {
		before = Zeros(g, shapes.Make(value.DType(), batch, heads, size, size))
	}
	if length == 1 {
		return trackStep(value, forget, before)
	}

	// The last chunk is filled up with tokens that neither add nor forget.
	chunk := trackerChunk(length)
	chunks := (length + chunk - 1) / chunk
	fill := chunks*chunk - length
	lastDoc := BroadcastToDims(span(docs, 1, length-1, length), batch, chunk)
	docs = span(Concatenate([]*Node{docs, lastDoc}, 1), 1, 0, length+fill)
	chunkDocs := Reshape(docs, batch*chunks, chunk)
	value = Reshape(padded(value, 1, 0, fill), batch*chunks, chunk, heads, size)
	logForget := Reshape(padded(Log(forget), 1, 0, fill), batch*chunks, chunk, heads*size)

	// Within a chunk: what its own tokens give each output, and leave in S at its end.
	sinceStart, kept := decays(logForget, chunkDocs)
	inside := Einsum("ntsh,nshj->nthj", ReduceSum(SplitHeads(kept, heads), -1), value)
	keptAtEnd := decayed(Sub(span(sinceStart, 1, chunk-1, chunk), sinceStart), Equal(chunkDocs, span(chunkDocs, 1, chunk-1, chunk)))
	added := Einsum("nshi,nshj->nhij", SplitHeads(keptAtEnd, heads), value)

	// Across chunks: S at the end of each, with `before` as a chunk of its own in front.
	endDocs := Concatenate([]*Node{span(docs, 1, 0, 1), Reshape(span(chunkDocs, 1, chunk-1, chunk), batch, chunks)}, 1)
	totals := Reshape(span(sinceStart, 1, chunk-1, chunk), batch, chunks, heads*size)
	_, carried := decays(padded(totals, 1, 1, 0), endDocs)
	additions := Concatenate([]*Node{Reshape(before, batch, 1, heads*size, size), Reshape(added, batch, chunks, heads*size, size)}, 1)
	ends := Einsum("bnmc,bmcj->bncj", carried, additions)

	entering := Reshape(span(ends, 1, 0, chunks), batch*chunks, heads, size, size)
	keptFromStart := decayed(sinceStart, Equal(chunkDocs, Reshape(span(endDocs, 1, 0, chunks), batch*chunks, 1)))
	out = Add(inside, Einsum("nthi,nhij->nthj", SplitHeads(keptFromStart, heads), entering))
	return span(Reshape(out, batch, length+fill, heads*size), 1, 0, length), ReshapeLike(span(ends, 1, chunks, chunks+1), before)
}

// trackerChunk balances the work within chunks, length·chunk, against that across them, (length/chunk)².
func trackerChunk(length int) int {
	chunk := 8
	for chunk*chunk*chunk < 2*length {
		chunk *= 2
	}
	return min(chunk, length)
}

// decays takes logForget [n, steps, channels] and returns its running sum within
// each document, and the share [n, steps t, steps s, channels] of what was added
// at s that is left at t. The sum is a masked product and not a CumSum, so that
// not even its rounding depends on other documents.
func decays(logForget, docs *Node) (sum, kept *Node) {
	reaches := CausalMask(docs)
	sum = Einsum("nts,nsc->ntc", StopGradient(ConvertDType(reaches, logForget.DType())), logForget)
	return sum, decayed(Sub(InsertAxes(sum, 2), InsertAxes(sum, 1)), reaches)
}

// decayed is exp(log) where keep, which lacks the last axis, is true, and 0 elsewhere.
func decayed(log, keep *Node) *Node {
	mask := StopGradient(InsertAxes(ConvertDType(keep, log.DType()), -1))
	return Mul(Exp(Mul(log, mask)), mask) // masked inside too, where it could overflow
}
