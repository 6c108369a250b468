package cli

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/slmlab/slmlab/datasets"
)

type benchTokenizeCommand struct {
	Paths []string `arg:"" optional:"" name:"path" sep:"none" help:"Data to prepare. Default: Newton's Opticks, which is short enough that loading the tokenizer dominates."`
	sourceFlags
	Runs int `default:"5" help:"Report the best of this many runs."`
}

// Run times all that prepare does. Each run loads the tokenizer anew, so none gains from the words that an earlier one met.
func (c benchTokenizeCommand) Run(e *env) error {
	if c.Runs < 1 || (c.Runs > 1 && slices.Contains(c.Paths, "-")) {
		return fmt.Errorf("--runs is %d; it must be at least 1, and just 1 for standard input", c.Runs)
	}
	if len(c.Paths) == 0 {
		c.Paths = []string{datasets.Opticks}
	}
	scratch, err := os.MkdirTemp("", "slm-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	var speed struct {
		datasets.Counts
		Seconds         float64 `json:"seconds"`
		TokensPerSecond float64 `json:"tokens_per_s"`
	}
	for run := range c.Runs {
		start := time.Now()
		if speed.Counts, err = c.prepare(e, c.Paths, scratch); err != nil {
			return err
		}
		if seconds := time.Since(start).Seconds(); run == 0 || seconds < speed.Seconds {
			speed.Seconds = seconds
		}
		if err := os.RemoveAll(scratch); err != nil {
			return err
		}
	}
	speed.TokensPerSecond = float64(speed.Tokens) / speed.Seconds
	return e.print(speed, "%.0f tokens/s: %d tokens in %.3f s\n", speed.TokensPerSecond, speed.Tokens, speed.Seconds)
}
