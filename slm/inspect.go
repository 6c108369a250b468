package slm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Array is plain numbers in row-major order.
type Array struct {
	Name   string    `json:"name"`
	Shape  []int     `json:"shape"`
	Values []float32 `json:"values"`
}

// Rows cuts a into rows along its last axis. They share its values.
func (a Array) Rows() [][]float32 {
	if len(a.Shape) == 0 {
		return nil
	}
	return slices.Collect(slices.Chunk(a.Values, a.Shape[len(a.Shape)-1]))
}

// At returns entry i of a's first axis, which shares its values. Like indexing, it panics out of range.
func (a Array) At(i int) Array {
	size := len(a.Values) / a.Shape[0]
	return Array{fmt.Sprintf("%s[%d]", a.Name, i), a.Shape[1:], slices.Clip(a.Values)[i*size : (i+1)*size]}
}

func arrayOf(name string, t tensor.Tensor) Array { return Array{name, t.Shape.Dimensions, t.Floats()} }

// Part is one kind of weight, summed over the layers.
type Part struct {
	Name       string `json:"name"`
	Parameters int    `json:"parameters"`
	Frozen     bool   `json:"frozen"`
}

// Parts counts the parameters of an architecture, in the order in which it uses them.
func Parts(config arch.Model) (parts []Part, err error) {
	weights, err := arch.Weights(config)
	for _, w := range weights {
		words := slices.DeleteFunc(strings.Split(strings.TrimSuffix(w.Name, ".weight"), "."), func(word string) bool {
			_, err := strconv.Atoi(word)
			return err == nil
		})
		name := strings.Join(words[:min(len(words), 3)], ".")
		at := slices.IndexFunc(parts, func(p Part) bool { return p.Name == name && p.Frozen == w.Frozen })
		if at < 0 {
			at, parts = len(parts), append(parts, Part{Name: name, Frozen: w.Frozen})
		}
		parts[at].Parameters += w.Size()
	}
	return parts, err
}

// WeightNames returns the names that Weight takes, sorted.
func (m *Model) WeightNames() []string { return slices.Sorted(maps.Keys(m.stored.Weights)) }

// Weight returns a copy of the named weight.
func (m *Model) Weight(name string) (Array, error) {
	t, ok := m.stored.Weights[name]
	if !ok {
		names := m.WeightNames()
		next, _ := slices.BinarySearch(names, name)
		return Array{}, fmt.Errorf("there is no weight %q; the nearest by name is %s", name, names[min(next, len(names)-1)])
	}
	return Array{name, slices.Clone(t.Shape.Dimensions), slices.Clone(t.Floats())}, nil
}

// Taps returns every convolution as [channels, kernel], from the first layer to
// the last. The last tap weighs the present token. A convolution is a weight
// stored as [channels, 1, kernel].
func (m *Model) Taps() (taps []Array, err error) {
	weights, err := arch.Weights(m.stored.Config)
	for _, w := range weights {
		if len(w.Shape) == 3 && w.Shape[1] == 1 {
			taps = append(taps, Array{strings.TrimSuffix(w.Name, ".weight"), []int{w.Shape[0], w.Shape[2]}, slices.Clone(m.stored.Weights[w.Name].Floats())})
		}
	}
	return taps, err
}

// compute runs a graph over the stored weights once, on the CPU in float32, so
// that what is inspected does not depend on the device.
func (m *Model) compute(ctx context.Context, name string, build func(g *graph.Graph, p arch.Pass) []*graph.Node) ([]tensor.Tensor, error) {
	cpu, err := device.Open(device.CPU)
	if err != nil {
		return nil, err
	}
	var inputs []tensor.Tensor
	program, err := cpu.Compile(ctx, name, func(g *graph.Graph) []*graph.Node {
		nodes := map[string]*graph.Node{}
		return build(g, arch.Pass{DType: dtypes.Float32, Lookup: func(w arch.Weight) *graph.Node {
			if nodes[w.Name] == nil {
				inputs = append(inputs, m.stored.Weights[w.Name].As(dtypes.Float32))
				nodes[w.Name] = graph.Parameter(g, w.Name, inputs[len(inputs)-1].Shape)
			}
			return nodes[w.Name]
		}})
	})
	if err != nil {
		return nil, err
	}
	defer program.Free()
	return program.Fetch(nil, inputs...)
}
