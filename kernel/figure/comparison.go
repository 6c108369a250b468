package figure

import (
	"slices"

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
			runs = append(runs, curve(run.Name, evened(run.History), x))
		}
	}
	lines := plot.Loss(runs...)
	lines.Title, lines.X, lines.Smooth = "Loss by "+unit, axis, 0 // the histories are means already
	return lines
}

// evened makes each loss of a thinned history a mean over equally many steps, by topping it up from the one before.
// A step that was kept because it validates or grows may stand for itself alone, and would be drawn as a spike.
func evened(history []slm.Metrics) []slm.Metrics {
	usual := 1
	for i := 1; i < len(history); i++ {
		usual = max(usual, history[i].Step-history[i-1].Step)
	}
	history = slices.Clone(history)
	for i := 1; i < len(history); i++ {
		if before, m := history[i-1], &history[i]; before.Loss != nil && m.Loss != nil {
			share := float64(m.Step-before.Step) / float64(usual)
			m.Loss = new(*m.Loss*share + *before.Loss*(1-share))
		}
	}
	return history
}
