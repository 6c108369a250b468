package slm

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// Limits far above any real run, which keep counts within 32 bits.
const (
	mostSteps = 999_999_999
	mostRows  = 1 << 20
	// mostTokens is the most tokens in one step.
	mostTokens = 1 << 25
)

// job checks c and fills in its defaults: all of a trainer's job that needs no data and no device.
func (c Config) job() (*trainer.Job, error) {
	if c.Model == nil {
		return nil, errors.New("the config has no Model; start from slm.Preset, or set Model or From")
	}
	if err := arch.Check(c.Model); err != nil {
		return nil, err
	}
	length := c.Model.Dimensions().Context
	c.Steps, c.Batch, c.Accumulate = cmp.Or(c.Steps, 500), cmp.Or(c.Batch, max(1, 1024/length)), cmp.Or(c.Accumulate, 1)
	if err := cmp.Or(
		arch.Within(1, mostSteps, map[string]int{"steps": c.Steps}),
		arch.Within(1, mostRows, map[string]int{"batch": c.Batch, "accumulate": c.Accumulate}),
		arch.Within(0, mostSteps, map[string]int{"save_every": c.SaveEvery, "validate_every": c.ValidateEvery, "validation_tokens": c.ValidationTokens, "sample_every": c.SampleEvery}),
		arch.Within(1, mostTokens, map[string]int{"batch × accumulate × context": c.Batch * c.Accumulate * length}),
	); err != nil {
		return nil, err
	}
	if !(c.SaveMinutes >= 0 && c.SaveMinutes <= 1e6) {
		return nil, fmt.Errorf("save_minutes is %g; it must be from 0 to a million", c.SaveMinutes)
	}
	c, err := c.withRecipe(c.From != "" || c.FromModel != nil)
	if err != nil {
		return nil, err
	}
	weights, err := arch.Weights(c.Model)
	if err != nil {
		return nil, err
	}
	if arch.Trained(weights) == 0 {
		return nil, fmt.Errorf("%s has no weight to train", c.Model.Architecture())
	}
	settings, err := c.settings(weights)
	settings.ValidationTokens, settings.Context = c.ValidationTokens, length
	progress := orQuiet(c.Progress)
	job := &trainer.Job{
		Settings: settings, Steps: c.Steps, Model: c.Model,
		Fit:       trainer.Fit{MicroBatch: c.Batch, Recompute: c.Recompute},
		SaveEvery: c.SaveEvery, SaveInterval: time.Duration(cmp.Or(c.SaveMinutes, 10) * float64(time.Minute)),
		ValidateEvery: cmp.Or(c.ValidateEvery, min(max((c.Steps+4)/5, 50), 1000)), ShowEvery: c.SampleEvery,
		Note: progress.Note, Step: func(m Metrics) { progress.Step(m, c.Steps) },
	}
	for _, stage := range c.Growth {
		job.MicroBatch = max(job.MicroBatch, stage.Batch)
	}
	return job, err
}

// place puts a job on c's device, and fits it into the memory there.
func (c Config) place(job *trainer.Job) (need Memory, err error) {
	if c.Recompute || c.MemoryLimit != "" {
		device.SpareMemory()
	}
	if job.Device, err = openDevice(c.Device, orQuiet(c.Progress)); err != nil {
		return need, err
	}
	if job.Device, err = job.Device.Several(cmp.Or(c.Devices, 1)); err != nil {
		return need, err
	}
	if job.DType, err = job.Device.Precision(c.DType); err != nil {
		return need, err
	}
	return fit(job, c.MemoryLimit)
}

// advised adds to running out of memory the settings that help.
func advised(err error, job *trainer.Job) error {
	if !errors.Is(err, device.ErrOutOfMemory) {
		return err
	}
	return fmt.Errorf("%w, with %d rows of %d tokens at a time. These give the same result in less: --memory with the room that there is, "+
		"--recompute, or a smaller --batch with a larger --accumulate. A shorter --context also helps", err, job.MicroBatch, job.Model.Dimensions().Context)
}
