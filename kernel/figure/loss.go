// Package figure draws models and training runs. Notebooks and `slm plot` share it.
//
// Each function returns a chart of package plot, whose fields you may change before showing it.
// Stages, passes, layers and heads count from 0, as in the names of weights.
package figure

import (
	"fmt"
	"math"
	"path/filepath"
	"strings"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
)

// Loss draws the loss curves of run folders, finished or not, with their growth steps marked.
func Loss(folders ...string) (plot.Lines, error) {
	var runs []plot.Run
	for i, name := range Names(folders) {
		history, err := slm.ReadMetrics(folders[i])
		if err != nil {
			return plot.Lines{}, fmt.Errorf("%s is not a run folder, such as training writes: %w", folders[i], err)
		} else if len(history) == 0 {
			return plot.Lines{}, fmt.Errorf("the run in %s has made no step yet", folders[i])
		}
		runs = append(runs, Curve(name, history))
	}
	return plot.Loss(runs...), nil
}

// Names labels folders by their last names, or by their paths if two would be alike.
func Names(folders []string) []string {
	names, seen := make([]string, len(folders)), map[string]bool{}
	for i, folder := range folders {
		if names[i] = filepath.Base(folder); seen[names[i]] {
			return folders
		}
		seen[names[i]] = true
	}
	return names
}

// Curve turns a run's history into what [plot.Loss] draws.
func Curve(name string, history []slm.Metrics) plot.Run {
	return curve(name, history, func(m slm.Metrics) float64 { return float64(m.Step) })
}

func curve(name string, history []slm.Metrics, x func(slm.Metrics) float64) plot.Run {
	run := plot.Run{Name: name}
	var before slm.Metrics
	for _, m := range history {
		run.Steps, run.Loss = append(run.Steps, x(m)), append(run.Loss, TrainingLoss(m))
		if m.ValidationLoss != nil {
			run.ValidationSteps, run.ValidationLoss = append(run.ValidationSteps, x(m)), append(run.ValidationLoss, *m.ValidationLoss)
		}
		if label := Growth(before, m); label != "" {
			run.Growth = append(run.Growth, plot.Mark{X: x(before), Label: label})
		}
		before = m
	}
	return run
}

// TrainingLoss is a step's loss, or NaN, which leaves a gap, for one that was skipped.
func TrainingLoss(m slm.Metrics) float64 {
	if m.Loss == nil {
		return math.NaN()
	}
	return *m.Loss
}

// Growth says what the model grew to between two steps, or nothing if it did not.
func Growth(before, after slm.Metrics) string {
	var changes []string
	if before.Step > 0 && after.Layers != before.Layers {
		changes = append(changes, fmt.Sprintf("%d layers", after.Layers))
	}
	if before.Step > 0 && after.Kernel != before.Kernel {
		changes = append(changes, fmt.Sprintf("kernel %d", after.Kernel))
	}
	return strings.Join(changes, ", ")
}
