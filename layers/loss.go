package layers

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
)

// CrossEntropy returns the mean loss, in nats, of predicting targets [...] from
// hidden [..., width] with the output matrix head [vocab, width].
//
// The logits are made for `chunk` tokens at a time, or all at once for 0, and
// are used up for the gradient there and then, so they are never all held.
// GoMLX's own loss would hold them, and a one-hot matrix of the same size.
func CrossEntropy(hidden, head, targets *Node, chunk int) *Node {
	var logProbs, dHidden []*Node
	var dHead *Node
	for _, p := range predict(hidden, head, targets, chunk) {
		// The gradient of the logits is softmax − one-hot.
		softmax := Mul(p.exp, Reciprocal(p.sum))
		isTarget := Equal(Iota(p.exp.Graph(), shapes.Make(p.targets.DType(), 1, dim(p.exp, 1)), 1), p.targets)
		dLogits := ConvertDType(Sub(softmax, ConvertDType(isTarget, softmax.DType())), hidden.DType())
		logProbs = append(logProbs, p.logProb)
		dHidden = append(dHidden, product(dLogits, 1, p.head, 0, hidden.DType()))
		if part := product(dLogits, 0, p.hidden, 0, head.DType()); dHead == nil {
			dHead = part
		} else {
			dHead = Add(dHead, part)
		}
	}
	loss := Neg(ReduceAllMean(Concatenate(logProbs, 0)))
	return WithGradient(loss, []*Node{hidden, head}, func(dy *Node) []*Node {
		scaled := func(x *Node) *Node {
			return ConvertDType(Mul(wide(x), DivScalar(dy, targets.Shape().Size())), x.DType())
		}
		return []*Node{ReshapeLike(scaled(Concatenate(dHidden, 0)), hidden), scaled(span(dHead, 0, 0, dim(head, 0)))}
	})
}

// LogProbs returns the natural logarithm of the probability of each target, in
// the targets' shape. Its arguments are those of CrossEntropy.
func LogProbs(hidden, head, targets *Node, chunk int) *Node {
	var parts []*Node
	for _, p := range predict(hidden, head, targets, chunk) {
		parts = append(parts, p.logProb)
	}
	return Reshape(Concatenate(parts, 0), targets.Shape().Dimensions...)
}

// prediction is the softmax of one chunk of tokens, in pieces.
type prediction struct {
	hidden, head          *Node // [tokens, width] and [padded vocab, width]
	exp                   *Node // [tokens, padded vocab]: the softmax times sum
	targets, sum, logProb *Node // [tokens, 1]
}

// vocabAlignment is the multiple of rows at which tensor cores reach full speed.
const vocabAlignment = 64

func predict(hidden, head, targets *Node, chunk int) []prediction {
	g, vocab, tokens := hidden.Graph(), dim(head, 0), targets.Shape().Size()
	hidden, targets = Reshape(hidden, tokens, -1), Reshape(ConvertDType(targets, dtypes.Int32), tokens, 1)
	head = ConvertDType(head, hidden.DType())
	if hidden.DType().IsHalfPrecision() {
		head = padded(head, 0, 0, -vocab&(vocabAlignment-1))
	}
	if chunk <= 0 {
		chunk = tokens
	}
	var predictions []prediction
	for from := 0; from < tokens; from += chunk {
		to := min(from+chunk, tokens)
		p := prediction{hidden: span(hidden, 0, from, to), head: head, targets: span(targets, 0, from, to)}
		raw := product(p.hidden, 1, head, 1, hidden.DType())
		logits := wide(raw)
		if dim(head, 0) > vocab {
			isToken := LessThan(Iota(g, shapes.Make(dtypes.Int32, to-from, dim(head, 0)), 1), Const(g, int32(vocab)))
			logits = Where(isToken, logits, Infinity(g, logits.DType(), -1))
		}
		peak := StopGradient(ReduceAndKeep(logits, ReduceMax, 1))
		p.exp = Exp(Sub(logits, peak))
		p.sum = ReduceAndKeep(p.exp, ReduceSum, 1)
		picked := Gather(raw, Concatenate([]*Node{IotaLike(p.targets, 0), p.targets}, 1))
		p.logProb = Sub(Sub(InsertAxes(wide(picked), 1), peak), Log(p.sum))
		predictions = append(predictions, p)
	}
	return predictions
}
