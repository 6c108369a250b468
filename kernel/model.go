package kernel

import (
	"context"
	"fmt"

	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

// Summary lists a model's settings, and its parameters by kind, summed over the layers.
func Summary(config arch.Model) (Table, error) {
	parts, err := slm.Parts(config)
	if err != nil {
		return Table{}, err
	}
	table := Table{Title: arch.Describe(config), Header: []string{"part", "parameters", "share"}}
	total := 0
	for _, part := range parts {
		total += part.Parameters
	}
	for _, part := range append(parts, slm.Part{Name: "all", Parameters: total}) {
		if part.Frozen {
			part.Name += " (frozen)"
		}
		table.Add(part.Name, part.Parameters, percent(float64(part.Parameters)/float64(total)))
	}
	return table, nil
}

// Standings is the table of a comparison.
func Standings(c slm.Comparison) Table {
	table := Table{
		Title:  fmt.Sprintf("%s tokens each, seed %d", format(c.Tokens), c.Seed),
		Header: []string{"run", "parameters", "peak GiB", "tokens/s", "seconds", "validation loss"},
	}
	for _, run := range c.Runs {
		if run.Skipped > 0 {
			run.Name += fmt.Sprintf(" (%d steps skipped)", run.Skipped)
		}
		if run.Diverged {
			table.Add(run.Name, nil, nil, nil, nil, "diverged")
		} else {
			table.Add(run.Name, run.Parameters, run.PeakGiB, run.TokensPerSecond, run.Seconds, loss(run.ValidationLoss))
		}
	}
	return table
}

// loss is a number with three decimals, so that a column of them lines up.
type loss float64

func (l loss) String() string { return fmt.Sprintf("%.3f", float64(l)) }

// percent is a number to a table, which aligns it right.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.1f%%", 100*float64(p)) }

// Score colours each token of a text by how much it surprises a model.
func Score(m *slm.Model, text string) (Tokens, error) {
	tokens, logprobs, err := figure.LogProbs(context.Background(), m, text)
	return Surprise(tokens, logprobs), err
}
