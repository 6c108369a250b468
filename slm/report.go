package slm

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// describeData says how much text a run has, how often it reads it, and what it has passed over.
func (c Config) describeData(job *trainer.Job, corpus *datasets.Corpus) {
	passes := float64(job.Steps) * job.TokensPerStep() / float64(corpus.Train.Len())
	c.Progress.Note(fmt.Sprintf("data: %s tokens to train on, which the run reads %.3g times, and %s to validate on",
		humanize.Comma(corpus.Train.Len()), passes, humanize.Comma(corpus.Validation.Len())))
	if skipped := corpus.Skipped; len(skipped) > 0 {
		c.Progress.Note(fmt.Sprintf("data: other kinds of file are passed over (%d, such as %q); name one itself to read it as text", len(skipped), skipped[:min(len(skipped), 3)]))
	}
}

// overfitted is how far the validation loss must have risen from its least to be more than noise.
const overfitted = 0.05

// noteOverfitting points to the best model, if the last one is clearly worse.
func (c Config) noteOverfitting(result *Result) {
	step, least := result.Steps, result.ValidationLoss
	for _, m := range result.History {
		if m.ValidationLoss != nil && *m.ValidationLoss < least {
			step, least = m.Step, *m.ValidationLoss
		}
	}
	if result.ValidationLoss-least < overfitted {
		return
	}
	note := fmt.Sprintf("the validation loss was least at step %d, %.3f, and has risen since; more text or fewer steps would help", step, least)
	if c.Out != "" {
		note += ". The model of that step is in " + filepath.Join(c.Out, runfolder.BestDir)
	}
	c.Progress.Note(note)
}

const sampleTokens = 120

// sample reports and returns what a model writes after the first words of the
// validation text. A run does not fail for want of it.
func (c Config) sample(ctx context.Context, step int, m *Model, corpus *datasets.Corpus) string {
	ids := make([]int32, min(corpus.Validation.Len(), 32))
	corpus.Validation.Read(0, ids)
	words := strings.Fields(strings.ToValidUTF8(m.Tokenizer().Decode(ids), ""))
	prompt := cmp.Or(strings.Join(words[:min(len(words), 3)], " "), "The")
	defer m.Close() // the caller may never generate again
	text, err := m.Complete(ctx, prompt, GenerateOptions{Tokens: min(sampleTokens, m.Config().Dimensions().Context), Temperature: 0.7, TopK: 50, Seed: c.Seed})
	if err != nil {
		if ctx.Err() == nil {
			c.Progress.Note("no sample: " + err.Error())
		}
		return ""
	}
	c.Progress.Sample(step, prompt+text)
	return prompt + text
}
