package slm_test

import (
	"flag"
	"math"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/grow"
	"github.com/slmlab/slmlab/slm/internal/testkit"
	"github.com/slmlab/slmlab/slm/neon"
)

func TestGrowthKeepsTheLogits(t *testing.T) {
	testkit.Check(t, flag.Set("rapid.seed", "1"))
	ctx := t.Context()
	rapid.Check(t, func(t *rapid.T) {
		draw := func(name string, least, most int) int { return rapid.IntRange(least, most).Draw(t, name) }
		small := testkit.Neon()
		small.Heads, small.Hidden, small.Layers, small.Kernel = draw("heads", 1, 3), draw("hidden", 1, 40), draw("layers", 1, 3), draw("kernel", 1, 6)
		small.Width = 2 * small.Heads * draw("pairs", 1, 6)
		large := small.Resized(small.Layers+draw("more layers", 0, 2), small.Kernel+draw("more taps", 0, 20))

		before := testkit.Case{Model: small, Weights: testkit.Weights(small, 1), Tokens: testkit.Tokens(2, 257, 2, draw("length", 1, 16))}
		after := testkit.Case{Model: large, Weights: testkit.Must(grow.Weights(ctx, before.Weights, small, large, 3)), Tokens: before.Tokens}
		got := after.Run(testkit.CPU())["logits"].Floats()
		for i, want := range before.Run(testkit.CPU())["logits"].Floats() {
			if !(math.Abs(float64(got[i]-want)) <= 1e-5) {
				t.Fatalf("logit %d went from %v to %v", i, want, got[i])
			}
		}
	})
}

func TestNewWeightsLearn(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Out = ""
	small := mustTrain(t, c).Model
	grown := testkit.Must(small.Grow(t.Context(), slm.Growth{Layers: 3, Kernel: 5}))
	c.Model, c.FromModel, c.Optimizer.Groups = nil, grown, map[string]slm.Group{"base": {Decay: new(0.0)}}
	trained := mustTrain(t, c).Model
	for _, name := range grown.WeightNames() {
		before, after := testkit.Must(grown.Weight(name)).Values, testkit.Must(trained.Weight(name)).Values
		if strings.Contains(name, "conv") && !strings.HasPrefix(name, "blocks.2") && before[0] != 0 {
			t.Errorf("the first tap of %s starts at %v", name, before[0])
		}
		if before[0] == after[0] {
			t.Errorf("%s did not learn", name)
		}
	}
	for want, to := range map[string]slm.Growth{"would lose": {Layers: 1}, "would go from": {Kernel: 2}, "layers is -1": {Layers: -1}} {
		if _, err := small.Grow(t.Context(), to); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestThePublishedRecipeHasItsNineStages(t *testing.T) {
	m := testkit.Neon()
	m.Layers, m.Kernel = 8, 9
	c := smallRun(t, m)
	c.Recipe, c.Steps = "published", 31
	var got [][3]int // layers, kernel, steps
	for _, step := range mustTrain(t, c).History {
		if last := len(got) - 1; last < 0 || got[last][0] != step.Layers || got[last][1] != step.Kernel {
			got = append(got, [3]int{step.Layers, step.Kernel, 0})
		}
		if got[len(got)-1][2]++; step.RateScale != 1 {
			t.Errorf("step %d has the rate scale %v", step.Step, step.RateScale)
		}
	}
	if want := [][3]int{{4, 1, 5}, {5, 1, 3}, {6, 1, 3}, {7, 1, 3}, {8, 1, 3}, {8, 3, 3}, {8, 5, 3}, {8, 7, 3}, {8, 9, 5}}; !slices.Equal(got, want) {
		t.Errorf("the stages are %v, want %v", got, want)
	}

	c = smallRun(t, testkit.Neon())
	c.Recipe = "kernel21"
	if final := mustTrain(t, c).Model.Config().(neon.Config); final.Kernel != 21 {
		t.Errorf("kernel21 ends with %+v", final)
	}
}
