package layers

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/compute/support/xslices"
	. "github.com/gomlx/gomlx/core/graph"
)

// CrossEntropy returns the mean loss, in nats, of predicting targets [...] from
// hidden [..., width] with the output matrix head [vocab, width].
//
// The logits are made for at most `chunk` tokens at a time, or all at once for
// 0, and are used up for the gradient there and then, so they are never all held.
// GoMLX's own loss would hold them, and a one-hot matrix of the same size.
func CrossEntropy(hidden, head, targets *Node, chunk int) *Node {
	var dHidden []*Node
	var dHead *Node
	logProbs := predict(hidden, head, targets, chunk, func(p prediction) []**Node {
		// The logits' gradient is softmax − one-hot. To save a pass over the logits, it is
		// left multiplied by each token's sum, which is divided out of the smaller matrices.
		dLogits := ConvertDType(p.exp, hidden.DType())
		for _, change := range []*Node{Neg(p.targetExp), Sub(p.targetExp, p.sum)} { // in two steps, so that nothing cancels
			dLogits = ScatterSum(dLogits, p.places, ConvertDType(Squeeze(change, 1), dLogits.DType()), true, true)
		}
		divided := func(x *Node) *Node { return ConvertDType(Div(wide(x), p.sum), x.DType()) }
		dHidden = append(dHidden, divided(product(dLogits, 1, p.head, 0, hidden.DType())))
		if part := product(dLogits, 0, divided(p.hidden), 0, head.DType()); dHead == nil {
			dHead = part
		} else {
			dHead = Add(dHead, part)
		}
		return []**Node{&dHidden[len(dHidden)-1], &dHead}
	})
	return WithGradient(Neg(ReduceAllMean(logProbs)), []*Node{hidden, head}, func(dy *Node) []*Node {
		share := DivScalar(dy, targets.Shape().Size())
		return []*Node{ReshapeLike(scaled(Concatenate(dHidden, 0), share), hidden), scaled(span(dHead, 0, 0, dim(head, 0)), share)}
	})
}

// LogProbs returns the natural logarithm of the probability of each target, in
// the targets' shape. Its arguments are those of CrossEntropy.
func LogProbs(hidden, head, targets *Node, chunk int) *Node {
	return Reshape(predict(hidden, head, targets, chunk, func(prediction) []**Node { return nil }), targets.Shape().Dimensions...)
}

// prediction is the softmax of one chunk of tokens, in pieces.
type prediction struct {
	hidden, head   *Node // [tokens, width] and [padded vocab, width]
	exp            *Node // [tokens, padded vocab]: the softmax times sum
	sum, targetExp *Node // [tokens, 1]
	places         *Node // [tokens, 2]: each target's row and column in exp
}

// vocabAlignment is the multiple of rows at which tensor cores reach full speed.
const vocabAlignment = 64

// predict returns the targets' log-probabilities [tokens, 1]. It shows use each
// chunk, and finishes the nodes that use points to before it starts the next.
func predict(hidden, head, targets *Node, chunk int, use func(prediction) []**Node) *Node {
	g, vocab, tokens := hidden.Graph(), dim(head, 0), targets.Shape().Size()
	hidden, targets = Reshape(hidden, tokens, -1), Reshape(ConvertDType(targets, dtypes.Int32), tokens, 1)
	head = ConvertDType(head, hidden.DType())
	if hidden.DType().IsHalfPrecision() {
		head = padded(head, 0, 0, -vocab&(vocabAlignment-1))
	}
	chunks := 1
	if chunk > 0 {
		chunks = (tokens + chunk - 1) / chunk
	}
	logProbs := make([]*Node, chunks)
	for i := range chunks {
		from, to := i*tokens/chunks, (i+1)*tokens/chunks
		p, wanted := prediction{hidden: span(hidden, 0, from, to), head: head}, span(targets, 0, from, to)
		raw := product(p.hidden, 1, head, 1, hidden.DType())
		logits := wide(raw)
		if dim(head, 0) > vocab {
			isToken := LessThan(Iota(g, shapes.Make(dtypes.Int32, to-from, dim(head, 0)), 1), Const(g, int32(vocab)))
			logits = Where(isToken, logits, Infinity(g, logits.DType(), -1))
		}
		peak := StopGradient(ReduceAndKeep(logits, ReduceMax, 1))
		p.exp = Exp(Sub(logits, peak))
		p.sum = ReduceAndKeep(p.exp, ReduceSum, 1)
		p.places = Concatenate([]*Node{IotaLike(wanted, 0), wanted}, 1)
		picked := Sub(InsertAxes(wide(Gather(raw, p.places)), 1), peak)
		p.targetExp, logProbs[i] = Exp(picked), Sub(picked, Log(p.sum))
		if results := use(p); i+1 < chunks {
			// Left to itself, XLA makes the logits of every chunk first.
			results = append(results, &logProbs[i], &hidden)
			for j, held := range together(xslices.Map(results, func(node **Node) *Node { return *node })...) {
				*results[j] = held
			}
		}
	}
	return Concatenate(logProbs, 0)
}
