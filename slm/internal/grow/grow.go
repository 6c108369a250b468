// Package grow carries a model's weights into a larger model that computes the same function.
package grow

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Resized returns m at another size, where 0 keeps the present one.
func Resized(m arch.Model, layers, kernel int) (arch.Model, error) {
	if layers == 0 && kernel == 0 {
		return m, nil
	}
	grower, ok := m.(arch.Grower)
	if !ok {
		return nil, fmt.Errorf("%s cannot grow; neon213 can", m.Architecture())
	}
	oldLayers, oldKernel := grower.Size()
	if layers == 0 {
		layers = oldLayers
	}
	if kernel == 0 {
		kernel = oldKernel
	}
	m = grower.Resized(layers, kernel)
	return m, arch.Check(m)
}

// Added returns the first values of the weights that large has and small lacks.
// Those that end a residual branch are zero, so that a new layer changes nothing.
// It fails unless every weight of small is in large, with at most a longer last axis.
func Added(small, large []arch.Weight, seed uint64) (tensor.Set, error) {
	remaining := map[string]arch.Weight{}
	for _, w := range large {
		remaining[w.Name] = w
	}
	for _, old := range small {
		w, ok := remaining[old.Name]
		last := len(old.Shape) - 1
		if !ok {
			return nil, fmt.Errorf("a model can only grow, and this one would lose %s", old.Name)
		} else if len(w.Shape) != len(old.Shape) || !slices.Equal(w.Shape[:last], old.Shape[:last]) || w.Shape[last] < old.Shape[last] {
			return nil, fmt.Errorf("a model can only gain layers and kernel width, and %s would go from %v to %v", old.Name, old.Shape, w.Shape)
		}
		delete(remaining, old.Name)
	}
	added := tensor.Set{}
	for name, w := range remaining {
		if w.Output {
			w.Init = arch.Constant(0)
		}
		added[name] = tensor.Of(w.Initial(seed), w.Shape...)
	}
	return added, nil
}

// Widen brings x to the shape of w with zeros at the start of its last axis: a
// wider kernel's new taps look further back.
func Widen(x *graph.Node, w arch.Weight) *graph.Node {
	axes := make([]graph.PadAxis, x.Rank())
	axes[x.Rank()-1].Start = w.Shape[x.Rank()-1] - x.Shape().Dim(-1)
	return graph.Pad(x, graph.ScalarZero(x.Graph(), x.DType()), axes...)
}

// Weights returns the weights of the model large, grown from those of small.
func Weights(ctx context.Context, weights tensor.Set, small, large arch.Model, seed uint64) (tensor.Set, error) {
	before, err := arch.Weights(small)
	if err != nil {
		return nil, err
	}
	after, err := arch.Weights(large)
	if err != nil {
		return nil, err
	}
	grown, err := Added(before, after, seed)
	if err != nil {
		return nil, err
	}
	maps.Copy(grown, weights)
	wider := slices.DeleteFunc(after, func(w arch.Weight) bool { return slices.Equal(w.Shape, grown[w.Name].Shape.Dimensions) })
	if len(wider) == 0 {
		return grown, nil
	}
	cpu, err := device.Open(device.CPU)
	if err != nil {
		return nil, err
	}
	var inputs []tensor.Tensor
	program, err := cpu.Compile(ctx, "growth", func(g *graph.Graph) (outputs []*graph.Node) {
		for _, w := range wider {
			inputs = append(inputs, grown[w.Name])
			outputs = append(outputs, Widen(graph.Parameter(g, w.Name, grown[w.Name].Shape), w))
		}
		return outputs
	})
	if err != nil {
		return nil, err
	}
	defer program.Free()
	outputs, err := program.Fetch(nil, inputs...)
	for i, t := range outputs {
		grown[wider[i].Name] = t
	}
	return grown, err
}
