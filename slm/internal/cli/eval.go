package cli

import (
	"errors"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm"
)

type evalCommand struct {
	modelFlags
	Paths     []string `arg:"" optional:"" name:"path" sep:"none" help:"Text to predict: anything that train takes as --data."`
	Choices   string   `placeholder:"FILE" help:"Answer multiple-choice questions in HellaSwag's JSON Lines format, in place of predicting text."`
	Field     string   `placeholder:"NAME" help:"The JSON field or Parquet column with the text (text)."`
	MaxTokens int64    `placeholder:"N" help:"Stop reading after about this many tokens."`
}

func (c evalCommand) Run(e *env) error {
	if (c.Choices == "") == (len(c.Paths) == 0) {
		return errors.New("give either the paths of text, or --choices and a file of questions")
	}
	m, err := c.load(e)
	if err != nil {
		return err
	}
	if c.Choices != "" {
		questions, err := slm.ReadQuestions(c.Choices)
		if err != nil {
			return err
		}
		a, err := m.Answer(e.ctx, questions)
		if err != nil {
			return err
		}
		return e.print(a, "%d questions: accuracy %.2f%%, or %.2f%% by the mean over each ending's tokens; chance is %.2f%%\n",
			a.Questions, 100*a.Accuracy, 100*a.AccuracyNorm, 100*a.Chance)
	}
	result, err := m.Evaluate(e.ctx, datasets.Options{Sources: c.Paths, Field: c.Field, MaxTokens: c.MaxTokens, Stdin: e.stdin})
	if err != nil {
		return err
	}
	return e.print(result, "loss %.4f, perplexity %.2f, %.4f bits a byte, over %d tokens and %d bytes\n",
		result.Loss, result.Perplexity, result.BitsPerByte, result.Tokens, result.Bytes)
}
