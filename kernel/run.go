package kernel

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
)

// A Run is a training run with a name, which carries a model from one cell to the next. Declare it above
// a cell's %%, so that later cells see it.
//
// It is trained once. When its settings, its data or its model's code change, it is trained anew, and the earlier
// folder is kept beside the new one; see [slm.Ensure].
type Run struct {
	Name string
	slm.Config
}

// Folder is where the run is kept: runs/NAME, unless Out is set. Every slm command takes it as a model.
func (r Run) Folder() string {
	if r.Out != "" {
		return r.Out
	}
	return filepath.Join("runs", r.Name)
}

var runName = regexp.MustCompile(`^[\pL\pN][\pL\pN ._+=-]*$`)

func (r Run) config() (slm.Config, error) {
	if !runName.MatchString(r.Name) {
		return r.Config, fmt.Errorf("the run's name is %q: start it with a letter or digit, and go on with those, spaces or . _ + = -", r.Name)
	}
	r.Out = r.Folder()
	return r.Config, nil
}

// Train shows the run's loss curve, progress and samples as it trains, or at once if it is finished.
//
// An interrupt saves the run and then ends the program, with status 130. The next call goes on from there.
func (r Run) Train() (*slm.Result, error) {
	config, err := r.config()
	if err != nil {
		return nil, err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // A second interrupt does not wait.

	progress := &training{Live: NewLive(r.Name), folder: config.Out}
	config.Progress = progress
	result, err := slm.Ensure(ctx, config)
	if ctx.Err() != nil && (err == nil || errors.Is(err, ctx.Err())) {
		// Returning an error would end a cell in a stack trace.
		progress.Note("interrupted and saved; run this again to go on")
		_ = progress.Close()
		os.Exit(130) //nolint:gocritic // the interrupt has already called stop
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("run %q: %w", r.Name, err), progress.Close())
	}
	progress.end(result)
	return result, progress.Close()
}

// Result returns the finished run without showing anything or opening its data. A run that is unfinished or out
// of date is first trained, as by [Run.Train].
func (r Run) Result() (*slm.Result, error) {
	config, err := r.config()
	if err != nil {
		return nil, err
	}
	result, err := slm.Recall(context.Background(), config)
	if err != nil {
		return nil, fmt.Errorf("run %q: %w", r.Name, err)
	} else if result == nil {
		return r.Train()
	}
	return result, nil
}

// Load returns the model of [Run.Result].
func (r Run) Load() (*slm.Model, error) {
	result, err := r.Result()
	if err != nil {
		return nil, err
	}
	return result.Model, nil
}

// training is the slm.Progress of a live display.
type training struct {
	*Live
	folder string
	last   slm.Metrics
}

func (t *training) Step(m slm.Metrics, steps int) {
	if t.last.Step == 0 && m.Step > 1 {
		earlier, _ := slm.ReadMetrics(t.folder) // Without them, the curve starts here.
		for _, old := range earlier[:min(len(earlier), m.Step-1)] {
			t.add(old, steps)
		}
	}
	t.add(m, steps)
}

func (t *training) add(m slm.Metrics, steps int) {
	if label := figure.Growth(t.last, m); label != "" {
		t.Growth(t.last.Step, label)
	}
	t.Live.Step(m.Step, steps, figure.TrainingLoss(m), float64(m.Tokens)/m.Seconds)
	if m.ValidationLoss != nil {
		t.Validation(m.Step, *m.ValidationLoss)
	}
	t.last = m
}

// end draws a run that was finished before, and sums any run up.
func (t *training) end(result *slm.Result) {
	if t.last.Step == 0 {
		t.Note("already trained, in " + t.folder)
		for _, m := range result.History {
			t.add(m, result.Steps)
		}
		if result.Sample != "" {
			t.Sample(result.Steps, result.Sample)
		}
	}
	t.update(func(s *liveState) {
		s.status = fmt.Sprintf("%s steps in %.1f s, %s tokens/s, validation loss %.3f",
			format(result.Steps), result.Seconds, format(float64(t.last.Tokens)/result.Seconds), result.ValidationLoss)
	})
}

// Compare draws the loss curves of several runs, and first trains any that need it.
func Compare(runs ...Run) (plot.Lines, error) {
	var curves []plot.Run
	for _, run := range runs {
		result, err := run.Result()
		if err != nil {
			return plot.Lines{}, err
		}
		curves = append(curves, figure.Curve(run.Name, result.History))
	}
	return plot.Loss(curves...), nil
}
