package trainer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

var (
	// ErrOtherSettings says that the run folder holds a run with other settings, data or tokenizer.
	ErrOtherSettings = errors.New("the folder holds a run with other settings")
	// ErrDiverged says that the loss or the gradient stopped being finite.
	ErrDiverged = errors.New("training diverged")
)

// trainer is a job under way.
type trainer struct {
	*Job
	plan    plan
	stages  []*stage
	stage   *stage
	batches <-chan batch

	frozen        tensor.Set
	frozenBuffers []compute.Buffer
	state         []compute.Buffer // the optimizer's slots

	status        runfolder.Status
	history       []runfolder.Metrics
	clock         time.Time     // since when time counts as training
	stepTime      time.Duration // in the last call
	growthSeconds float64
	bestLoss      float64

	saving    *saving
	savedStep int
	savedAt   time.Time
}

// Run trains until the job is done, from its folder's last good checkpoint if
// there is one. When ctx ends it saves, and returns an error that wraps ctx's.
func Run(ctx context.Context, job *Job) (*Result, error) {
	p, checkpoint, err := recall(job)
	if err != nil {
		return nil, err
	}
	t := &trainer{Job: job, plan: p, bestLoss: math.Inf(1), savedAt: time.Now()}
	if checkpoint != nil {
		t.status, t.savedStep = checkpoint.Status, checkpoint.Step
	}
	if t.stages, err = newStages(job, p); err != nil {
		return nil, err
	}
	resumed, current := t.status.Step, p.stageOf(max(t.status.Step-1, 0))
	t.stage = t.stages[current]
	if resumed == p.Steps {
		return t.alreadyFinished(checkpoint)
	}

	compiling, stopCompiling := context.WithCancel(context.Background())
	feeding, stopFeeding := context.WithCancel(context.Background())
	compileAhead(compiling, t.stages[current:])
	t.batches = feed(feeding, job, p, resumed)
	defer func() {
		stopCompiling()
		stopFeeding()
		for range t.batches { //nolint:revive // drained, so that the caller may close the rows
		}
		t.replaceState(nil)
		device.Free(t.frozenBuffers...)
		for _, s := range t.stages {
			s.free()
		}
	}()
	if err := t.start(checkpoint); err != nil {
		return nil, err
	}
	debug.FreeOSMemory() // the host's copies of the state, before a step on the CPU needs the room
	if err := t.finish(ctx, t.train(ctx)); err != nil {
		return nil, err
	}
	m, err := t.model()
	return &Result{Status: t.status, Model: m, History: t.history, Resumed: resumed, GrowthSeconds: t.growthSeconds}, err
}

// initialWeights returns the present stage's weights: those that are known, and the rest at random.
func (t *trainer) initialWeights(checkpoint *runfolder.Checkpoint) tensor.Set {
	named, drawn := tensor.Set{}, make([]tensor.Tensor, len(t.stage.weights))
	maps.Copy(named, t.Given)
	if checkpoint != nil {
		maps.Copy(named, checkpoint.State)
	}
	var group sync.WaitGroup
	for i, w := range t.stage.weights {
		if drawn[i] = named[w.Name]; drawn[i].Data == nil {
			group.Go(func() { drawn[i] = tensor.Of(w.Initial(t.Seed), w.Shape...) })
		}
	}
	group.Wait()
	t.frozen = tensor.Set{}
	for i, w := range t.stage.weights {
		if named[w.Name] = drawn[i]; w.Frozen {
			t.frozen[w.Name] = drawn[i]
		}
	}
	return named
}

// start puts the first state on the device.
func (t *trainer) start(checkpoint *runfolder.Checkpoint) error {
	stacked, err := t.stage.optimizer.Stack(t.initialWeights(checkpoint))
	if err != nil {
		return err
	}
	if t.state, err = t.Device.Upload(stacked...); err != nil {
		return err
	}
	var frozen []tensor.Tensor
	for _, w := range t.stage.weights {
		if w.Frozen {
			frozen = append(frozen, t.frozen[w.Name].As(t.DType))
		}
	}
	if t.frozenBuffers, err = t.Device.Upload(frozen...); err != nil || t.Folder == nil {
		return err
	}
	if checkpoint != nil {
		t.Note(fmt.Sprintf("going on from the checkpoint at step %d", checkpoint.Step))
	}
	t.bestLoss = t.Folder.BestLoss()
	t.history, err = t.Folder.StartLog(t.status.Step)
	return err
}

// inputs are the buffers that stateInputs declares.
func (t *trainer) inputs() []compute.Buffer { return slices.Concat(t.state, t.frozenBuffers) }

// finish saves what training reached, unless it diverged, and explains how it ended.
func (t *trainer) finish(ctx context.Context, ending error) error {
	stopped := ending != nil && ctx.Err() != nil && errors.Is(ending, ctx.Err())
	var err error
	if t.Folder != nil && (ending == nil || stopped) && t.status.Step > t.savedStep && t.skippedInARow() == 0 {
		err = t.save(true, false)
	}
	if err = errors.Join(err, t.finishSaving()); err != nil {
		return err
	} else if stopped && t.Folder != nil && t.savedStep > 0 {
		return stoppedError{t.savedStep, ending}
	}
	return ending
}

// stoppedError is a context's error, worded for a run that was saved.
type stoppedError struct {
	step  int
	cause error
}

func (e stoppedError) Error() string {
	return fmt.Sprintf("stopped, and saved at step %d; the same command goes on from there", e.step)
}

func (e stoppedError) Unwrap() error { return e.cause }

// alreadyFinished returns the result of a run that needs no more steps. It
// writes nothing, unless the folder's model has to be restored from the checkpoint.
func (t *trainer) alreadyFinished(checkpoint *runfolder.Checkpoint) (*Result, error) {
	t.Note(fmt.Sprintf("the run is already finished, at step %d; a larger --steps extends it", t.plan.Steps))
	m, status, err := t.Folder.Published(t.Model)
	if err != nil || status.Step != checkpoint.Step {
		t.Note("its model is damaged or out of date, and is written again from the checkpoint")
		m = t.modelOf(t.stage, t.initialWeights(checkpoint))
		if err := t.Folder.Publish(m, t.status); err != nil {
			return nil, err
		}
	}
	history, err := t.Folder.History()
	return &Result{Status: t.status, Model: m, History: history, Resumed: t.status.Step}, err
}
