package slm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/decode"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// GenerationBench says what BenchGenerate times.
type GenerationBench struct {
	// Model runs with random weights, which are as fast as trained ones.
	Model arch.Model
	Options
	// GenerateOptions give the number of new tokens, and how they are chosen. End-of-text does not stop them.
	GenerateOptions
	Batch    int // 1 by default
	Prompt   int // tokens in each prompt: 128 by default, or half of a shorter context
	Runs     int // 5 by default
	Uncached bool
	// Ready, if not nil, is called between compiling and timing.
	Ready func() error
}

// GenerationSpeed is what BenchGenerate measures. Each time is the best of the runs.
type GenerationSpeed struct {
	TokensPerSecond float64 `json:"tokens_per_s"` // new tokens over the whole time, the prompt's pass included
	TotalMillis     float64 `json:"total_ms"`
	PrefillMillis   float64 `json:"prefill_ms"` // until the first token
	TokenMillis     float64 `json:"token_ms"`   // for each step after that
	ReadySeconds    float64 `json:"ready_s"`    // preparing, compiling and one run
	// ReadGBPerSecond counts each matrix as often as a step uses it, and leaves the cache out.
	ReadGBPerSecond float64 `json:"read_gb_per_s"`
	Device          string  `json:"device"`
	DType           string  `json:"dtype"`
}

// BenchGenerate times Generate's own loop on random prompts.
func BenchGenerate(ctx context.Context, b GenerationBench) (speed GenerationSpeed, err error) {
	weights, err := arch.Weights(b.Model)
	if err != nil {
		return speed, err
	}
	sizes := b.Model.Dimensions()
	b.Batch, b.Runs = cmp.Or(b.Batch, 1), cmp.Or(b.Runs, 5)
	b.Prompt, b.Tokens = cmp.Or(b.Prompt, min(128, (sizes.Context+1)/2)), cmp.Or(b.Tokens, DefaultTokens)
	if err := cmp.Or(b.Check(),
		arch.Within(1, 1024, map[string]int{"batch": b.Batch, "runs": b.Runs}),
		arch.Within(1, sizes.Context, map[string]int{"the prompt's length": b.Prompt}),
		arch.Within(2, 1<<20, map[string]int{"tokens": b.Tokens}),
	); err != nil {
		return speed, err
	}
	setup := decode.Setup{Model: b.Model, Weights: tensor.Set{}, EndOfText: decode.NoEnd}
	for _, w := range weights {
		setup.Weights[w.Name] = tensor.Of(w.Initial(b.Seed), w.Shape...)
	}
	request, random := b.request(), rand.New(rand.NewPCG(b.Seed, 0))
	request.Uncached = b.Uncached
	for row := range b.Batch {
		prompt := make([]int32, b.Prompt)
		for i := range prompt {
			prompt[i] = random.Int32N(int32(sizes.Vocab))
		}
		request.Prompts, request.Seeds = append(request.Prompts, prompt), append(request.Seeds, [2]uint64{b.Seed, uint64(row)})
	}

	start := time.Now()
	if setup.Device, err = b.open(); err != nil {
		return speed, err
	}
	if setup.Matrices, err = b.precisionOn(setup.Device); err != nil {
		return speed, err
	}
	e, err := decode.New(ctx, setup)
	if err != nil {
		return speed, err
	}
	defer e.Free()
	if _, _, err = timeGeneration(ctx, e, request); err != nil {
		return speed, err
	}
	if speed.ReadySeconds = time.Since(start).Seconds(); b.Ready != nil {
		if err := b.Ready(); err != nil {
			return speed, fmt.Errorf("waiting to start: %w", err)
		}
	}
	speed.PrefillMillis, speed.TokenMillis, speed.TotalMillis = math.Inf(1), math.Inf(1), math.Inf(1)
	for range b.Runs {
		first, all, err := timeGeneration(ctx, e, request)
		if err != nil {
			return GenerationSpeed{}, err
		}
		speed.PrefillMillis, speed.TotalMillis = min(speed.PrefillMillis, first), min(speed.TotalMillis, all)
		speed.TokenMillis = min(speed.TokenMillis, (all-first)/float64(b.Tokens-1))
	}
	speed.TokensPerSecond = 1000 * float64(b.Batch*b.Tokens) / speed.TotalMillis
	speed.Device, speed.DType = setup.Device.Kind, strings.ToLower(setup.Matrices.String())
	return speed, device.Try(func() error {
		speed.ReadGBPerSecond = float64(e.BytesPerStep()) / speed.TokenMillis / 1e6
		return nil
	})
}

// timeGeneration returns the milliseconds until the first token and the last.
func timeGeneration(ctx context.Context, e *decode.Engine, r decode.Request) (first, all float64, err error) {
	start := time.Now()
	for _, err := range e.Generate(ctx, r) {
		if err != nil {
			return 0, 0, err
		}
		all = 1000 * time.Since(start).Seconds()
		first = cmp.Or(first, all)
	}
	return first, all, nil
}
