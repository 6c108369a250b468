package figure_test

import (
	"slices"
	"testing"

	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/slm"
)

func TestOneKeptStepMakesNoSpike(t *testing.T) {
	history := []slm.Metrics{
		{Step: 8, Loss: new(5.0)}, {Step: 16, Loss: new(4.0)}, {Step: 17, Loss: new(2.0), ValidationLoss: new(4.5)},
	}
	lines := figure.ByTokens(slm.Comparison{Runs: []slm.Standing{{Name: "run", History: history}}})
	if got, want := lines.Series[0].Y, []float64{5, 4, (7*4 + 2) / 8.0}; !slices.Equal(got, want) {
		t.Errorf("the training losses are %v, not %v", got, want)
	}
	if got := lines.Series[1].Y; !slices.Equal(got, []float64{4.5}) {
		t.Errorf("the validation losses are %v, not 4.5", got)
	}
	if *history[2].Loss != 2 {
		t.Error("drawing changed the comparison")
	}
}
