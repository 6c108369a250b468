package optimizer_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"os"
	"slices"
	"testing"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// weights has stacks of tall and wide matrices, an embedding, and a vector in a group of its own.
var weights = []arch.Weight{
	{Name: "tall_a", Shape: []int{6, 3}, Group: "base"}, {Name: "wide", Shape: []int{3, 5}, Group: "base"},
	{Name: "tall_b", Shape: []int{6, 3}, Group: "base"}, {Name: "table", Shape: []int{6, 3}, Group: "base", Embedding: true},
	{Name: "vector", Shape: []int{4}, Group: "other"},
}

func settings(name string) optimizer.Settings {
	return optimizer.Settings{
		Name: name, Beta1: 0.9, Beta2: 0.95, MuonRate: 0.05, Momentum: 0.95, Clip: 6,
		Groups: map[string]optimizer.Group{"base": {Rate: 0.02, Decay: 0.1}, "other": {Rate: 0.07}},
	}
}

type values map[string][]float32

// update makes one step, and returns the new state.
func update(o *optimizer.Optimizer, state tensor.Set, gradients values, number int, scale float32, born func(string) []int32) tensor.Set {
	stacked := testkit.Must(o.Stack(state))
	program := testkit.Must(testkit.CPU().Compile(context.Background(), "update", func(g *Graph) []*Node {
		var nodes, given []*Node
		for i, t := range stacked {
			nodes = append(nodes, Parameter(g, fmt.Sprint(i), t.Shape))
		}
		for _, w := range o.Trained() {
			given = append(given, Reshape(Const(g, gradients[w.Name]), w.Shape...))
		}
		next, _ := o.Update(nodes, o.Gather(given), optimizer.Step{
			Number: Const(g, int32(number)), Rates: Const(g, o.Rates(float64(scale))), Loss: Const(g, float32(1)), Born: born, DType: dtypes.Float32,
		})
		return next
	}))
	defer program.Free()
	next := tensor.Set{}
	for i, t := range testkit.Must(program.Fetch(nil, stacked...)) {
		o.Slots[i].Unstack(t, next)
	}
	return next
}

func fromTheStart(string) []int32 { return []int32{0} }

// reference is what testdata/reference.py computed with PyTorch.
type reference struct {
	First values
	Steps []struct {
		Scale     float32
		Gradients values
		After     map[string]values // by optimizer
	}
}

func load(t *testing.T) (r reference, first tensor.Set) {
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile("testdata/reference.json")), &r))
	first = tensor.Set{}
	for _, w := range weights {
		first[w.Name] = tensor.Of(r.First[w.Name], w.Shape...)
	}
	return r, first
}

func TestMatchesPyTorch(t *testing.T) {
	for _, name := range []string{optimizer.AdamW, optimizer.Muon} {
		r, state := load(t)
		if len(r.Steps) < 5 {
			t.Fatal("the reference has too few steps")
		}
		for i, step := range r.Steps {
			state = update(optimizer.New(settings(name), weights), state, step.Gradients, i, step.Scale, fromTheStart)
			for _, w := range weights {
				if distance := testkit.Distance(state[w.Name].Floats(), step.After[name][w.Name]); distance > 2e-6 {
					t.Errorf("%s, step %d: %s is off by %.2g", name, i+1, w.Name, distance)
				}
			}
		}
	}
}

func TestAGradientThatIsNotFiniteChangesNothing(t *testing.T) {
	r, state := load(t)
	o := optimizer.New(settings(optimizer.Muon), weights)
	state = update(o, state, r.Steps[0].Gradients, 0, 1, fromTheStart)
	for _, bad := range []float64{math.NaN(), math.Inf(1)} {
		r.Steps[1].Gradients["vector"][2] = float32(bad)
		if tensor.Checksum(update(o, state, r.Steps[1].Gradients, 1, 1, fromTheStart)) != tensor.Checksum(state) {
			t.Errorf("a gradient of %v changed the state", bad)
		}
	}
}

func TestMuonsUpdateIsNearlyOrthogonal(t *testing.T) {
	w := arch.Weight{Name: "w", Shape: []int{8, 32}, Group: "other", Init: arch.Normal(1)}
	gradient := w.Initial(1)
	for i := range 32 {
		gradient[i] *= 20 // one row dominates
	}
	s := settings(optimizer.Muon)
	s.MuonRate = 1
	state := update(optimizer.New(s, []arch.Weight{w}), tensor.Set{"w": tensor.Of(make([]float32, w.Size()), 8, 32)}, values{"w": gradient}, 0, 1, fromTheStart)
	rows := slices.Collect(slices.Chunk(state["w"].Floats(), 32))
	for i := range rows {
		for j := range rows {
			var dot float64
			for k := range rows[i] {
				dot += float64(rows[i][k] * rows[j][k])
			}
			if i == j && (dot < 0.4 || dot > 1.5) || i != j && math.Abs(dot) > 0.4 {
				t.Errorf("rows %d and %d have the product %.2f", i, j, dot)
			}
		}
	}
}

func TestANewWeightsFirstStepIsAFirstStep(t *testing.T) {
	s, vector := settings(optimizer.AdamW), weights[4:]
	s.Beta2 = 0.999
	born := func(string) []int32 { return []int32{5000, 5000, 0, 0} }
	state := update(optimizer.New(s, vector), tensor.Set{"vector": tensor.Of(make([]float32, 4), 4)}, values{"vector": {1, -1, 1, -1}}, 5000, 1, born)
	// With the bias correction of an old weight, empty moments would make a step three times as long.
	if got := state["vector"].Floats(); testkit.Distance(got[:2], []float32{-0.07, 0.07}) > 1e-4 || got[3] < 0.2 {
		t.Errorf("the steps are %v", got)
	}
}
