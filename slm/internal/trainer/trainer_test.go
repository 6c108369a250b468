package trainer

import (
	"math"
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// counting is rows that count up from their number.
type counting struct{}

func (counting) Len() int64 { return 5 }

func (counting) Read(i int64, tokens, _ []int32) {
	for t := range tokens {
		tokens[t] = int32((i + int64(t)) % 257)
	}
}

func growingJob(d *device.Device) *Job {
	return &Job{
		Settings: Settings{
			Rows: 4, Warmup: 0.1, Cooldown: 0.5, Growth: []Stage{{Layers: 1, Kernel: 1, Batch: 2, Steps: 1}, {Layers: 2, Kernel: 3, Steps: 1}},
			Optimizer: optimizer.Settings{
				Name: optimizer.Muon, Groups: map[string]optimizer.Group{"base": {Rate: 0.01}}, Beta1: 0.9, Beta2: 0.95, MuonRate: 0.01, Momentum: 0.9, Clip: 1,
			},
		},
		Steps: 14, Model: testkit.Neon(), Train: counting{}, Validation: counting{}, ValidateEvery: 5,
		Device: d, DType: dtypes.Float32, Fit: Fit{MicroBatch: 2}, Note: func(string) {}, Step: func(runfolder.Metrics) {},
	}
}

func sameLosses(t *testing.T, got, want *Result) {
	t.Helper()
	same := func(a, b runfolder.Metrics) bool { return a.Step == b.Step && math.Abs(*a.Loss-*b.Loss) < 2e-3 }
	if !slices.EqualFunc(got.History, want.History, same) || math.Abs(*got.ValidationLoss-*want.ValidationLoss) > 2e-3 {
		t.Errorf("the validation loss is %v, and should be %v, or a step's loss differs", *got.ValidationLoss, *want.ValidationLoss)
	}
}

func TestManyStepsInOneCall(t *testing.T) {
	want, looped := testkit.Must(Run(t.Context(), growingJob(testkit.CPU()))), growingJob(testkit.CPU())
	looped.StepsInCall = 4
	sameLosses(t, testkit.Must(Run(t.Context(), looped)), want)
}

func TestTrainingOnCUDA(t *testing.T) {
	d := testkit.CUDA(t)
	sameLosses(t, testkit.Must(Run(t.Context(), growingJob(d))), testkit.Must(Run(t.Context(), growingJob(testkit.CPU()))))
}

func TestGrowthCarriesTheOptimizersState(t *testing.T) {
	for _, fresh := range []bool{false, true} {
		job := growingJob(testkit.CPU())
		job.FreshOptimizer = fresh
		stages := testkit.Must(newStages(job, newPlan(job.Settings, job.Steps)))
		before := testkit.Weights(stages[0].model, 1)
		for _, slot := range stages[0].optimizer.Slots {
			for _, w := range slot.Weights {
				before[w.Name+slot.Suffix] = before[w.Name]
			}
		}
		program := testkit.Must(job.Device.Compile(t.Context(), "growth", stages[1].prepareGrowth))
		state := testkit.Must(program.Run(nil, append(testkit.Must(stages[0].optimizer.Stack(before)), stages[1].addedValues...)...))
		after := testkit.Must(download(stages[1], state, true))

		const matrix, taps = "blocks.0.mlp.w1.weight", "blocks.0.mlp.conv_gate.weight"
		wantTaps, wantBorn := []float32{0, 0, before[taps].Floats()[0]}, []int32{7, 7, 0}
		if fresh {
			wantTaps, wantBorn = []float32{0, 0, 0}, []int32{7, 7, 7}
		}
		if kept := slices.Equal(after[matrix+":muon_momentum"].Floats(), before[matrix].Floats()); kept == fresh {
			t.Errorf("fresh %v: the momentum is kept: %v", fresh, kept)
		}
		if got := after[taps+":adam_mean"].Floats()[:3]; !slices.Equal(got, wantTaps) || !slices.Equal(stages[1].born(taps), wantBorn) {
			t.Errorf("fresh %v: the taps' state is %v, born at %v", fresh, got, stages[1].born(taps))
		}
		if slices.Max(after["blocks.1.mlp.w1.weight:muon_momentum"].Floats()) != 0 {
			t.Error("a new weight has momentum")
		}
	}
}
