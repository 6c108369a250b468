package figure_test

import (
	"math"
	"slices"
	"testing"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
)

func reference(name string) *slm.Model {
	return must.M1(slm.Load("../../slm/testdata/reference/"+name, slm.Options{Device: "cpu"}))
}

func TestFramesAreTheModelsSurfaces(t *testing.T) {
	ctx, m := t.Context(), reference("deltaslm-triangle")
	slice := figure.Slice{Stage: 1, Matrix: "up", Part: "sum", Pass: 0.5}
	check := func(name string, got plot.Matrix, o slm.SurfaceOptions) {
		o.Stage, o.Matrix = 1, "up"
		if want := must.M1(m.Surface(ctx, o)).Sum; !slices.Equal(got.Values, want.Values) || got.Rows != want.Shape[0] {
			t.Errorf("%s is not the surface for %+v", name, o)
		}
	}
	depths := must.M1(figure.Surface(ctx, m, slice))
	check("the first frame shown", depths.At(depths.Start, 0), slm.SurfaceOptions{Pass: 0.5})
	check("pass 1", depths.At(slices.Index(depths.Frames, "1"), 0), slm.SurfaceOptions{Pass: 1})

	whole, corner := depths.At(0, 0), must.M1(figure.Surface(ctx, m, figure.Slice{Stage: 1, Matrix: "up", Part: "sum", Corner: 3})).At(0, 0)
	if len(corner.Values) != 9 || corner.At(2, 1) != whole.At(2, 1) {
		t.Errorf("the corner is %v", corner)
	}

	harmonics := must.M1(figure.Harmonics(ctx, m, slice))
	check("two sines", harmonics.At(1, 1), slm.SurfaceOptions{Pass: 0.5, Harmonics: 2, Basis: layers.Sine, InPhase: true})
	check("all triangles", harmonics.At(len(harmonics.Frames)-1, 0), slm.SurfaceOptions{Pass: 0.5})

	tracker := must.M1(figure.Tracker(ctx, m, "a bc", slice))
	check("the third token", tracker.At(2, 0), slm.SurfaceOptions{Pass: 0.5, Multipliers: must.M1(m.Probe(ctx, "a bc")).Multipliers[1].Rows()[2]})
	if !slices.Equal(tracker.Frames, []string{"0 a", "1 ·", "2 b", "3 c"}) {
		t.Errorf("the frames are %q", tracker.Frames)
	}
}

func TestSinesPeakWithTheTriangles(t *testing.T) {
	m := reference("deltaslm-triangle")
	triangles := must.M1(m.Surface(t.Context(), slm.SurfaceOptions{Matrix: "up"})).Columns.Values
	sines := must.M1(m.Surface(t.Context(), slm.SurfaceOptions{Matrix: "up", Basis: layers.Sine, InPhase: true})).Columns.Values
	for i, triangle := range triangles {
		if want := math.Sin(math.Pi / 2 * float64(triangle)); math.Abs(float64(sines[i])-want) > 1e-4 {
			t.Fatalf("where the triangle is %v the sine is %v, want %v", triangle, sines[i], want)
		}
	}
}

func TestAttentionFramesAreHeads(t *testing.T) {
	m := reference("neon213")
	chart := must.M1(figure.Attention(t.Context(), m, "abc", 1))
	want := must.M1(m.Probe(t.Context(), "abc")).Layers[1].Attention.At(1).Rows()[2]
	if got := chart.At(1, 0).Values[6:]; chart.Frames[1] != "layer 1, head 1" || !slices.Equal(got, want) {
		t.Errorf("%q has the last row %v, want %v", chart.Frames[1], got, want)
	}
}

func TestCurveMarksGrowthAndGaps(t *testing.T) {
	run := figure.Curve("run", []slm.Metrics{
		{Step: 1, Loss: new(3.0), Layers: 1, Kernel: 1},
		{Step: 2, Layers: 1, Kernel: 1},
		{Step: 3, Loss: new(2.0), ValidationLoss: new(2.5), Layers: 2, Kernel: 3},
	})
	if !math.IsNaN(run.Loss[1]) || !slices.Equal(run.ValidationSteps, []float64{3}) || !slices.Equal(run.Growth, []plot.Mark{{X: 2, Label: "2 layers, kernel 3"}}) {
		t.Errorf("got %+v", run)
	}
}
