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
