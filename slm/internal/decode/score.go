package decode

import (
	"context"
	"math/bits"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Scores has, for each token of a row after the first, its log-probability and
// the likeliest tokens in its place.
type Scores struct {
	LogProbs []float32
	// Likeliest and LikeliestLogProbs are [tokens, alternatives], likeliest first.
	Likeliest         []int32
	LikeliestLogProbs []float32
}

// Rows is how many rows of a length one call to Score should have. It bounds the logits' memory.
func (e *Engine) Rows(length int) int {
	logits := 1 << 23
	if e.Device.Kind == device.CUDA {
		logits = 1 << 28
	}
	rows := max(1, min(logits/e.Model.Dimensions().Vocab, logits>>12)/e.bucket(length))
	return 1 << (bits.Len(uint(rows)) - 1) // Score fills a batch up to a power of two
}

// Score runs rows, each of 2 to Context+1 tokens, through the model in one call.
func (e *Engine) Score(ctx context.Context, rows [][]int32, alternatives int) ([]Scores, error) {
	type key struct{ batch, length, alternatives int }
	batch := 1 << bits.Len(uint(len(rows)-1))
	inputs, targets := make([][]int32, batch), make([][]int32, batch)
	for i, row := range rows {
		inputs[i], targets[i] = row[:len(row)-1], row[1:]
	}
	length := e.padded(inputs)
	if err := CheckWindow(length); err != nil {
		return nil, err
	}
	p := e.compile("the scoring pass", key{batch, length, alternatives}, func(g *Graph, pass arch.Pass) []*Node {
		hidden, head := e.whole(pass, integers(g, "tokens", batch, length), integers(g, "docs", batch, length))
		logits := logitsOf(Reshape(hidden, batch*length, -1), head)
		results := []*Node{logProbs(logits, Reshape(integers(g, "targets", batch, length), -1, 1))}
		if alternatives > 0 {
			top, likeliest := TopK(logits, alternatives, 1)
			results = append(results, ConvertDType(likeliest, dtypes.Int32), Sub(top, InsertAxes(logSum(logits), 1)))
		}
		return results
	})
	if err := p.wait(ctx); err != nil {
		return nil, err
	}
	tokens, docs := e.pack(inputs, length, false)
	wanted, _ := e.pack(targets, length, false)
	results, err := p.Fetch(e.weights.buffers, tokens, docs, wanted)
	if err != nil {
		return nil, err
	}
	scores := make([]Scores, len(rows))
	for i := range scores {
		scores[i] = cut(results, i*length, len(targets[i]), alternatives)
		if !finite(scores[i].LogProbs) {
			return nil, ErrNotFinite
		}
	}
	return scores, nil
}

func cut(results []tensor.Tensor, from, count, alternatives int) Scores {
	s := Scores{LogProbs: results[0].Floats()[from:][:count]}
	if alternatives > 0 {
		s.Likeliest = results[1].Flat().([]int32)[from*alternatives:][:count*alternatives]
		s.LikeliestLogProbs = results[2].Floats()[from*alternatives:][:count*alternatives]
	}
	return s
}
