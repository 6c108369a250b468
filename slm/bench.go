package slm

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// TrainingSpeed is what BenchTrain measures.
type TrainingSpeed struct {
	TokensPerSecond float64 `json:"tokens_per_s"`
	StepMillis      float64 `json:"step_ms"` // the mean, with the host's share
	ReadySeconds    float64 `json:"ready_s"` // from the call to the end of the first step
	// PeakGiB is the most that the GPU's allocator has handed out during a step; on the CPU, the process's resident memory.
	PeakGiB float64 `json:"peak_gib"`
	// ProcessGiB is all that the process holds on the device, libraries and spare room included.
	ProcessGiB float64 `json:"process_gib"`
	Loss       float64 `json:"loss"`
	Parameters int     `json:"parameters"`
	Device     string  `json:"device"`
}

// BenchTrain times c.Steps steps of Train's own loop, with the full-size model
// and AdamW unless c says otherwise. It reads c.Data, or without that random
// tokens with a new document every thousand or so, and saves nothing. Ready, if
// not nil, is called between compiling and timing.
func BenchTrain(ctx context.Context, c Config, ready func()) (TrainingSpeed, error) {
	return device.TryValue(func() (TrainingSpeed, error) { return benchTrain(ctx, c, ready) })
}

// warmupSteps are not timed: the first loads kernels, and the second sets the length of later calls.
const warmupSteps = 2

func benchTrain(ctx context.Context, c Config, ready func()) (speed TrainingSpeed, err error) {
	start := time.Now()
	c.Progress, c.Growth, c.Optimizer.Name = orQuiet(c.Progress), []Stage{}, cmp.Or(c.Optimizer.Name, optimizer.AdamW)
	timed := cmp.Or(c.Steps, 30)
	if err := arch.Within(1, mostSteps-warmupSteps, map[string]int{"steps": timed}); err != nil {
		return speed, err
	}
	c.Steps, c.SaveEvery, c.SampleEvery, c.ValidateEvery = timed+warmupSteps, 0, 0, mostSteps
	job, closeData, err := c.benchJob(ctx)
	if err != nil {
		return speed, err
	}
	defer func() { err = errors.Join(err, closeData()) }()
	job.Step = func(m Metrics) {
		switch m.Step {
		case 1:
			if speed.ReadySeconds = time.Since(start).Seconds(); ready != nil {
				ready()
			}
		case job.Steps:
			speed.ProcessGiB = float64(job.Device.ProcessBytes()) / device.GiB
		}
	}
	result, err := trainer.Run(ctx, job)
	if err != nil {
		return speed, advised(err, job)
	}
	first, last := result.History[warmupSteps-1], result.History[job.Steps-1]
	weights, err := arch.Weights(job.Model)
	speed.PeakGiB = float64(result.PeakBytes) / device.GiB
	speed.StepMillis = 1000 * (last.Seconds - first.Seconds) / float64(timed)
	speed.TokensPerSecond = float64(last.Tokens-first.Tokens) / (last.Seconds - first.Seconds)
	speed.Loss, speed.Parameters, speed.Device = *cmp.Or(last.Loss, new(0.0)), arch.Trained(weights), job.Device.Kind
	return speed, err
}

// benchJob returns a job that does not validate, and a function to close its data.
func (c Config) benchJob(ctx context.Context) (job *trainer.Job, closeData func() error, err error) {
	if len(c.Data) == 0 {
		if job, err = c.job(); err == nil {
			job.Train = randomRows(job.Model.Dimensions().Vocab)
			_, err = c.place(job)
		}
		return job, func() error { return nil }, err
	}
	job, corpus, err := c.prepare(ctx)
	if err != nil {
		return nil, nil, err
	}
	job.Validation = nil
	return job, corpus.Close, nil
}

// randomRows is endless random tokens below its value.
type randomRows int32

func (randomRows) Len() int64 { return 1 << 62 }

func (vocab randomRows) Read(i int64, tokens, docs []int32) {
	random, doc := rand.New(rand.NewPCG(uint64(i), 0)), int32(0)
	for t := range tokens {
		tokens[t] = random.Int32N(int32(vocab))
	}
	for t := range docs {
		if random.IntN(1000) == 0 {
			doc++
		}
		docs[t] = doc
	}
}
