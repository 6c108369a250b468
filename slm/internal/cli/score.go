package cli

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"text/tabwriter"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/textfile"
)

type scoreCommand struct {
	modelFlags
	Alternatives int `default:"3" help:"How many of the likeliest tokens to show in each place."`
}

func (c scoreCommand) Run(e *env) error {
	m, err := c.load(e)
	if err != nil {
		return err
	}
	text, err := e.readText()
	if err != nil {
		return err
	}
	scores, err := m.Score(e.ctx, text, c.Alternatives)
	if err != nil {
		return err
	}
	if e.JSON {
		return e.print(scores, "")
	}
	return e.print(scores, "%s", surprises(m, scores))
}

// surprises is a table with a line for each token.
func surprises(m *slm.Model, scores slm.Scores) string {
	if len(scores.LogProbs) == 0 {
		return fmt.Sprintf("nothing to predict: the text has %d of the 2 tokens that this takes\n", len(scores.Tokens))
	}
	quoted := func(token int32) string { return fmt.Sprintf("%q", m.Tokenizer().Decode([]int32{token})) }
	rows := []string{"token\tbits\tlikeliest", quoted(scores.Tokens[0]) + "\t\t"}
	for i, logProb := range scores.LogProbs {
		var likeliest []string
		if scores.Alternatives != nil {
			for _, a := range scores.Alternatives[i] {
				likeliest = append(likeliest, fmt.Sprintf("%s %.1f%%", quoted(a.Token), 100*math.Exp(float64(a.LogProb))))
			}
		}
		rows = append(rows, fmt.Sprintf("%s\t%5.2f\t%s", quoted(scores.Tokens[i+1]), math.Abs(float64(logProb))/math.Ln2, strings.Join(likeliest, "  ")))
	}
	loss := meanLoss(scores)
	return table(rows) + fmt.Sprintf("%d tokens predicted: loss %.4f, perplexity %.2f\n", len(scores.LogProbs), loss, math.Exp(loss))
}

func meanLoss(scores slm.Scores) float64 { return -mean(scores.LogProbs, plain) }

// table aligns rows of tab-separated cells.
func table(rows []string) string {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, strings.Join(rows, "\n"))
	w.Flush()
	return text.String()
}

// readText reads all of standard input. `slm eval` is for longer texts.
func (e *env) readText() (string, error) {
	if isTerminal(e.stdin) {
		e.progress.Note("Type a text. Ctrl-D ends it.")
	}
	var text string
	err := device.Await(e.ctx, func() (err error) {
		text, err = textfile.Read(e.stdin, 16<<20)
		return err
	})
	if err != nil {
		return "", cmp.Or(e.ctx.Err(), fmt.Errorf("standard input: %w", err))
	}
	return text, nil
}
