package slm

import (
	"context"
	"fmt"
	"slices"

	"github.com/slmlab/slmlab/slm/internal/decode"
)

// MostAlternatives is the most alternatives that Score gives for a token.
const MostAlternatives = 100

// Scores say how well a model predicts a text.
type Scores struct {
	Tokens []int32 `json:"tokens"`
	// LogProbs[i] is the natural logarithm of the probability of Tokens[i+1].
	LogProbs []float32 `json:"logprobs"`
	// Alternatives[i] are the likeliest tokens in the place of Tokens[i+1], likeliest first.
	Alternatives [][]Alternative `json:"alternatives,omitempty"`
}

// Alternative is a token that the model expected.
type Alternative struct {
	Token   int32   `json:"token"`
	LogProb float32 `json:"logprob"`
}

// Score returns the probability of each token of text after the first, and that
// many alternatives to each. Nothing is put in front of the text. Past the
// context, each token is predicted from the same window as in Generate.
func (m *Model) Score(ctx context.Context, text string, alternatives int) (Scores, error) {
	return m.ScoreTokens(ctx, m.stored.Tokenizer.Encode(text), alternatives)
}

// ScoreTokens is Score for token ids, which may include end-of-text.
func (m *Model) ScoreTokens(ctx context.Context, tokens []int32, alternatives int) (Scores, error) {
	sizes := m.stored.Config.Dimensions()
	if alternatives < 0 || alternatives > MostAlternatives {
		return Scores{}, fmt.Errorf("alternatives is %d; it must be from 0 to %d", alternatives, MostAlternatives)
	}
	if at := slices.IndexFunc(tokens, func(id int32) bool { return id < 0 || int(id) >= sizes.Vocab }); at >= 0 {
		return Scores{}, fmt.Errorf("token %d is %d; this model's ids run from 0 to %d", at, tokens[at], sizes.Vocab-1)
	}
	alternatives = min(alternatives, sizes.Vocab)
	var windows [][]int32
	overlap := decode.Kept(sizes.Context)
	for from, done := 0, 1; done < len(tokens); from = done - overlap {
		done = min(from+sizes.Context+1, len(tokens))
		windows = append(windows, tokens[from:done])
	}
	scores := Scores{Tokens: tokens, LogProbs: []float32{}}
	err := m.scoreRows(ctx, "scoring", len(windows), func(i int) []int32 { return windows[i] }, alternatives, func(i int, row decode.Scores) {
		for j := min(i, 1) * (overlap - 1); j < len(row.LogProbs); j++ {
			if scores.LogProbs = append(scores.LogProbs, row.LogProbs[j]); alternatives > 0 {
				likeliest := make([]Alternative, alternatives)
				for k := range likeliest {
					likeliest[k] = Alternative{row.Likeliest[j*alternatives+k], row.LikeliestLogProbs[j*alternatives+k]}
				}
				scores.Alternatives = append(scores.Alternatives, likeliest)
			}
		}
	})
	return scores, err
}

// scoreRows scores count rows, the longest first, in batches, and hands each one's scores to use, in order.
func (m *Model) scoreRows(ctx context.Context, task string, count int, row func(i int) []int32, alternatives int, use func(i int, scores decode.Scores)) error {
	e, err := m.engine(ctx)
	if err != nil {
		return err
	}
	for done := 0; done < count; {
		batch := [][]int32{row(done)}
		for size := min(e.Rows(len(batch[0])-1), count-done); len(batch) < size; {
			batch = append(batch, row(done+len(batch)))
		}
		scores, err := e.Score(ctx, batch, alternatives)
		if err != nil {
			return err
		}
		for i := range scores {
			use(done+i, scores[i])
		}
		done += len(batch)
		m.options.Progress.Advance(task, int64(done), int64(count))
	}
	return nil
}
