package trainer

import (
	"math"
	"slices"
	"testing"
)

func TestRatesWarmUpAndFall(t *testing.T) {
	const steps = 1550
	p := newPlan(Settings{Rows: 1, Warmup: 0.03, Cooldown: 0.6}, steps)
	for step := range steps {
		want := min(float64(step+1)/(0.03*steps), 1, float64(steps-step)/(0.6*steps))
		if got := p.rateScale(step); math.Abs(got-want) > 1e-9 {
			t.Fatalf("step %d has the scale %g, want %g", step, got, want)
		}
	}
	for _, s := range []Settings{{}, {Warmup: 1, Cooldown: 1}, {Warmup: 0.03, Cooldown: 0.6}} {
		for steps := 1; steps < 5; steps++ {
			for step := range steps {
				if scale := newPlan(s, steps).rateScale(step); !(scale > 0 && scale <= 1) || s.Cooldown == 0 && scale != 1 {
					t.Errorf("%+v: step %d of %d has the scale %g", s, step, steps, scale)
				}
			}
		}
	}
}

func TestAnExtendedPlanKeepsItsPast(t *testing.T) {
	s := Settings{Rows: 2, Warmup: 0.05, Cooldown: 0.5, Growth: []Stage{{Layers: 1, Steps: 3}, {Layers: 2, Steps: 1}}}
	short := newPlan(s, 100)
	for _, done := range []int{0, 2, 30, 70, 100} {
		for _, steps := range []int{101, 400} {
			long := short.extended(s, done, steps)
			peak := 0.0
			for step := range steps {
				scale := long.rateScale(step)
				if step >= done {
					peak = max(peak, scale)
				} else if math.Abs(scale-short.rateScale(step)) > 1e-9 {
					t.Fatalf("extending at %d changed the rate of step %d", done, step)
				}
			}
			if !slices.Equal(long.Stages, short.Stages) || peak < 0.95 || steps == 400 && long.rateScale(399) > 0.01 {
				t.Errorf("extended at %d to %d: %+v", done, steps, long)
			}
		}
	}
}

func TestStagesTooShortForAStepAreLeftOut(t *testing.T) {
	s := Settings{Rows: 2, Growth: []Stage{{Layers: 1, Steps: 10}, {Layers: 2, Steps: 1}, {Layers: 3, Batch: 5, Steps: 1}}}
	if p, want := newPlan(s, 3), []period{{0, 1, 0, 2}, {2, 3, 0, 5}}; !slices.Equal(p.Stages, want) || p.rowsBefore(3) != 9 {
		t.Errorf("got %+v, want %+v", p.Stages, want)
	}
}
