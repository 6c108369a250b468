package figure

import (
	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
)

// ByTokens draws the loss curves of a comparison against the tokens that each run has read.
func ByTokens(c slm.Comparison) plot.Lines {
	return compared(c, "tokens", "millions of tokens", func(m slm.Metrics) float64 { return float64(m.Tokens) / 1e6 })
}

// BySeconds draws them against the time spent training.
func BySeconds(c slm.Comparison) plot.Lines {
	return compared(c, "seconds", "seconds of training", func(m slm.Metrics) float64 { return m.Seconds })
}

func compared(c slm.Comparison, unit, axis string, x func(slm.Metrics) float64) plot.Lines {
	var runs []plot.Run
	for _, run := range c.Runs {
		if !run.Diverged {
			runs = append(runs, curve(run.Name, run.History, x))
		}
	}
	lines := plot.Loss(runs...)
	lines.Title, lines.X, lines.Smooth = "Loss by "+unit, axis, 0 // the histories are means already
	return lines
}
