package trainer

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

const (
	// callTime is how long a call to the device should take: long enough to hide
	// its overhead, and short enough for Ctrl-C to feel prompt.
	callTime = 900 * time.Millisecond
	// Training stops when mostSkipped of the last 2·mostSkipped steps were skipped.
	mostSkipped = 20
)

// train makes the remaining steps.
func (t *trainer) train(ctx context.Context) error {
	if err := t.makeUpValidation(ctx); err != nil {
		return err
	}
	t.clock = time.Now()
	for t.status.Step < t.plan.Steps {
		if err := ctx.Err(); err != nil {
			return err
		}
		if next := t.stages[t.plan.stageOf(t.status.Step)]; next != t.stage {
			if err := t.grow(ctx, next); err != nil {
				return err
			}
		}
		steps, err := t.call(ctx, t.stepsToNextEvent())
		if err != nil {
			return err
		}
		t.confirm(steps[0].Loss != nil)
		if err := t.afterCall(ctx, steps); err != nil {
			return err
		}
	}
	return nil
}

// offTheClock runs f without counting its time as training.
func (t *trainer) offTheClock(f func()) {
	start := time.Now()
	f()
	t.clock = t.clock.Add(time.Since(start))
}

func (t *trainer) await(ctx context.Context, p *pending) (program *device.Program, err error) {
	t.offTheClock(func() { program, err = p.wait(ctx) })
	return program, err
}

// stepsToNextEvent is the number of steps for the next call.
func (t *trainer) stepsToNextEvent() int {
	count := 1
	if t.stepTime > 0 {
		count = min(max(int(callTime/t.stepTime), 1), t.stage.stepsInCall)
	}
	for _, every := range []int{t.SaveEvery, t.ValidateEvery, t.ShowEvery} {
		if every > 0 {
			count = min(count, every-t.status.Step%every)
		}
	}
	return min(count, t.plan.stageEnd(t.plan.stageOf(t.status.Step))-t.status.Step)
}

// grow carries the state into the next stage.
func (t *trainer) grow(ctx context.Context, next *stage) error {
	start := time.Now()
	if _, err := t.await(ctx, next.steps); err != nil {
		return err
	}
	program, err := t.await(ctx, next.growth)
	if err != nil {
		return err
	}
	state, err := program.Run(t.inputs(), next.addedValues...)
	if err != nil {
		return err
	}
	t.replaceState(state)
	t.stage, next.addedValues = next, nil
	t.growthSeconds += time.Since(start).Seconds()
	return nil
}

// call makes count steps in one call to the device.
func (t *trainer) call(ctx context.Context, count int) ([]runfolder.Metrics, error) {
	s, first, length := t.stage, t.status.Step, t.Model.Dimensions().Context
	program, err := t.await(ctx, s.steps)
	if err != nil {
		return nil, err
	}
	stacks := len(s.optimizer.Rates(1))
	batches, rates := make([]batch, count), make([]float32, s.stepsInCall*stacks)
	for i := range batches {
		batches[i] = <-t.batches
		copy(rates[i*stacks:], s.optimizer.Rates(t.plan.rateScale(first+i)))
	}
	t.awaitCopy()
	start := time.Now()
	var log tensor.Tensor
	run := func() { // which uses up the state
		log, t.state, err = t.run(program, batches, []int{s.stepsInCall, s.parts, s.microBatch},
			tensor.Of(rates, s.stepsInCall, stacks), tensor.Of([]int32{int32(first)}), tensor.Of([]int32{int32(count)}))
	}
	if first+count+mostStepsInCall < t.plan.Steps {
		run()
	} else { // by now the model is at its largest, and nothing compiles beside it
		t.status.PeakBytes = max(t.status.PeakBytes, t.Device.Peak(run))
	}
	if err != nil {
		return nil, err
	}
	now := time.Now()
	seconds := now.Sub(t.clock).Seconds() / float64(count)
	t.stepTime, t.clock = now.Sub(start)/time.Duration(count), now

	steps := make([]runfolder.Metrics, count)
	for i := range steps {
		t.status.Step++
		t.status.Seconds += seconds
		steps[i] = runfolder.Metrics{
			Step: t.status.Step, RateScale: t.plan.rateScale(first + i), Tokens: t.plan.rowsBefore(t.status.Step) * int64(length),
			Seconds: t.status.Seconds, Layers: s.Layers, Kernel: s.Kernel,
		}
		if loss, norm := float64(log.Floats()[2*i]), float64(log.Floats()[2*i+1]); finite(loss + norm) {
			steps[i].Loss, steps[i].GradientNorm = &loss, norm
		} else {
			t.status.Skipped++
		}
	}
	t.status.ValidationLoss = nil
	return steps, nil
}

// run calls a program on the state, on batches with the given leading dimensions, and on more.
// It downloads the first result, and leaves the rest to the caller.
func (t *trainer) run(program *device.Program, batches []batch, leading []int, more ...tensor.Tensor) (first tensor.Tensor, rest []compute.Buffer, err error) {
	rows, err := t.Device.UploadSplit(len(leading)-1, tensors(batches, t.Model.Dimensions().Context, leading...)...)
	if err != nil {
		return first, nil, err
	}
	defer device.Free(rows...)
	results, err := program.Run(append(t.inputs(), rows...), more...)
	if err != nil {
		return first, nil, err
	}
	defer device.Free(results[0])
	fetched, err := device.Download(results[0])
	if err != nil {
		device.Free(results[1:]...)
		return first, nil, err
	}
	return fetched[0], results[1:], nil
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

func (t *trainer) due(every int) bool { return every > 0 && t.status.Step%every == 0 }

// afterCall validates, logs, reports and saves, as each is due.
func (t *trainer) afterCall(ctx context.Context, steps []runfolder.Metrics) (err error) {
	last := t.status.Step == t.plan.Steps
	if last {
		ctx = context.WithoutCancel(ctx) // a finished run has its result
	}
	if t.Validation != nil && (last || t.due(t.ValidateEvery)) {
		t.offTheClock(func() { t.status.ValidationLoss, err = t.validate(ctx) })
		if err != nil && ctx.Err() == nil {
			return err
		}
		steps[len(steps)-1].ValidationLoss = t.status.ValidationLoss
	}
	t.history = append(t.history, steps...)
	if t.Folder != nil {
		if err := t.Folder.Log(steps); err != nil {
			return fmt.Errorf("cannot save the run: %w", err)
		}
	}
	t.offTheClock(func() {
		for _, m := range steps {
			t.Step(m)
		}
	})
	if err := t.checkDivergence(last); err != nil {
		return err
	}
	if t.due(t.ShowEvery) && !last {
		m, err := t.model()
		if err != nil {
			return err
		}
		t.offTheClock(func() { t.Show(t.status.Step, m) })
	}

	best := t.improved()
	checkpoint := last || t.skippedInARow() == 0 && (t.due(t.SaveEvery) || time.Since(t.savedAt) >= t.SaveInterval)
	if t.Folder == nil || !checkpoint && !best {
		return t.checkSaving()
	}
	return t.save(checkpoint, best)
}

// skippedInARow counts the skipped steps at the end of the history.
func (t *trainer) skippedInARow() (count int) {
	for _, m := range slices.Backward(t.history) {
		if m.Loss != nil {
			break
		}
		count++
	}
	return count
}

func (t *trainer) checkDivergence(last bool) error {
	skipped, recent := 0, t.history[max(len(t.history)-2*mostSkipped, 0):]
	for _, m := range recent {
		if m.Loss == nil {
			skipped++
		}
	}
	problem := fmt.Sprintf("the loss or gradient was not finite in %d of the last %d steps", skipped, len(recent))
	if last && t.Validation != nil && t.status.ValidationLoss == nil {
		problem = "the validation loss is not finite"
	} else if skipped < mostSkipped && 2*skipped <= t.plan.Steps {
		return nil
	}
	return fmt.Errorf("%w at step %d: %s. With a new --out, lower --rate and --muon-rate, lengthen --warmup, or try --dtype fp32. "+
		"The last checkpoint with a finite loss and the run's best/, if any, are kept, and --from starts from either", ErrDiverged, t.status.Step, problem)
}
