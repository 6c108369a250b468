package slm_test

import (
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func BenchmarkTrainingStep(b *testing.B) {
	for preset, batch := range map[string]int{"neon213-tiny": 8, "deltaslm-tiny": 8, "neon213": 4} {
		b.Run(preset, func(b *testing.B) {
			c := testkit.Must(slm.Preset(preset))
			c.Steps, c.Batch = b.N, batch
			speed := testkit.Must(slm.BenchTrain(b.Context(), c, nil))
			b.ReportMetric(1e6*speed.StepMillis, "ns/op")
			b.ReportMetric(speed.TokensPerSecond, "tokens/s")
		})
	}
}

func BenchmarkGeneratingAToken(b *testing.B) {
	for _, preset := range []string{"neon213", "deltaslm"} {
		b.Run(preset, func(b *testing.B) {
			speed := testkit.Must(slm.BenchGenerate(b.Context(), slm.GenerationBench{
				Model: testkit.Must(slm.Preset(preset)).Model, Options: slm.Options{DType: "bf16"}, Batch: 1, Runs: b.N,
				GenerateOptions: slm.GenerateOptions{Tokens: 128},
			}))
			b.ReportMetric(1e6*speed.TokenMillis, "ns/op")
		})
	}
}
