package slm

import (
	"encoding/json"
	"fmt"
	"io"
	"math"

	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/textfile"
)

// ComparisonFile is the name under which Compare stores its result.
const ComparisonFile = "compare.json"

const comparisonFormat = 1

// Comparison is the result of Compare.
type Comparison struct {
	Format int        `json:"format"`
	Tokens int64      `json:"tokens"` // the budget of each run
	Seed   uint64     `json:"seed"`
	Runs   []Standing `json:"runs"`
}

// Standing is how one run of a comparison did. One that diverged has only its name.
type Standing struct {
	Name            string  `json:"name"`
	Diverged        bool    `json:"diverged,omitempty"`
	Parameters      int     `json:"parameters,omitempty"` // that are trained
	PeakGiB         float64 `json:"peak_gib,omitempty"`   // as in Result
	TokensPerSecond float64 `json:"tokens_per_s,omitempty"`
	Seconds         float64 `json:"train_s,omitempty"`
	ValidationLoss  float64 `json:"validation_loss,omitempty"`
	Skipped         int     `json:"skipped,omitempty"` // steps that were not finite
	// History has about a hundred of the steps, each with the mean loss since the one before.
	History []Metrics `json:"history,omitempty"`
}

// ReadComparison reads what Compare has stored, of at most 64 MiB.
func ReadComparison(r io.Reader) (c Comparison, err error) {
	text, err := textfile.Read(r, 64<<20)
	if err == nil {
		err = json.Unmarshal([]byte(text), &c)
	}
	if err == nil {
		err = modelfile.CheckFormat(c.Format, comparisonFormat)
	}
	if err != nil {
		return Comparison{}, fmt.Errorf("not the %s of a comparison: %w", ComparisonFile, err)
	}
	return c, nil
}

func (c Comparison) write(dir string) error {
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return atomicfile.Write(dir, atomicfile.Bytes(ComparisonFile, append(data, '\n')))
}

// thinned keeps every hundredth of a history, the steps that validate, and the last of each stage.
func thinned(history []Metrics) (kept []Metrics) {
	var sum, count float64
	for i, m := range history {
		if m.Loss != nil {
			sum, count = sum+*m.Loss, count+1
		}
		next := history[min(i+1, len(history)-1)]
		if m.Step%int(math.Ceil(float64(len(history))/100)) != 0 && m.ValidationLoss == nil && next.Layers == m.Layers && next.Kernel == m.Kernel {
			continue
		}
		if count > 0 {
			m.Loss = new(sum / count)
		}
		kept, sum, count = append(kept, m), 0, 0
	}
	return kept
}
