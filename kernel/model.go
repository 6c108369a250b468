package kernel

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	settings, err := arch.Settings(config)
	var words []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		words = append(words, fmt.Sprint(key, " ", settings[key]))
	}
	table := Table{Title: config.Architecture() + ": " + strings.Join(words, ", "), Header: []string{"part", "parameters", "share"}}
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
	return table, err
}

// percent is a number to a table, which aligns it right.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.1f%%", 100*float64(p)) }

// Score colours each token of a text by how much it surprises a model.
func Score(m *slm.Model, text string) (Tokens, error) {
	tokens, logprobs, err := figure.LogProbs(context.Background(), m, text)
	return Surprise(tokens, logprobs), err
}
