package slm

import (
	"context"
	"errors"
	"math"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/internal/decode"
)

// Evaluation says how well a model predicts a data set.
type Evaluation struct {
	Loss       float64 `json:"loss"` // nats a token, with every token weighing the same
	Perplexity float64 `json:"perplexity"`
	// BitsPerByte compares models with different tokenizers. End-of-text costs its bits and has no bytes.
	BitsPerByte float64 `json:"bits_per_byte"`
	Tokens      int64   `json:"tokens"` // that were predicted: all but the first
	Bytes       int64   `json:"bytes"`
}

// Evaluate predicts all of data.Sources with the model's own tokenizer. As in
// training, the documents are joined and cut into rows of the context that do not overlap.
func (m *Model) Evaluate(ctx context.Context, data datasets.Options) (result Evaluation, err error) {
	data.Tokenizer, data.Progress = m.stored.Tokenizer, m.options.Progress
	stream, err := datasets.OpenWhole(ctx, data)
	if err != nil {
		return result, err
	}
	defer stream.Close()
	context, sizes := int64(m.stored.Config.Dimensions().Context), m.tokenSizes()
	row := func(i int) []int32 {
		tokens := make([]int32, min(context+1, stream.Len()-int64(i)*context))
		stream.Read(int64(i)*context, tokens)
		return tokens
	}
	var nats float64
	err = m.scoreRows(ctx, "evaluating", int((stream.Len()+context-2)/context), row, 0, func(i int, scores decode.Scores) {
		for j, token := range row(i)[1:] {
			nats -= float64(scores.LogProbs[j])
			result.Tokens, result.Bytes = result.Tokens+1, result.Bytes+int64(sizes[token])
		}
	})
	if err != nil {
		return Evaluation{}, err
	} else if result.Bytes == 0 {
		return Evaluation{}, errors.New("there is nothing to predict: the text needs at least 2 tokens")
	}
	result.Loss, result.BitsPerByte = nats/float64(result.Tokens), nats/math.Ln2/float64(result.Bytes)
	result.Perplexity = min(math.Exp(result.Loss), math.MaxFloat64)
	return result, nil
}

// tokenSizes returns the bytes of text that each token stands for.
func (m *Model) tokenSizes() []int {
	t := m.stored.Tokenizer
	sizes := make([]int, t.Size())
	for id := range sizes {
		if sizes[id] = len(t.Decode([]int32{int32(id)})); t.IsSpecial(int32(id)) {
			sizes[id] = 1 // text gives only the token for an unknown byte
		}
	}
	if end, ok := t.EndOfText(); ok {
		sizes[end] = 0
	}
	return sizes
}
