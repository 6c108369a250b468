// Package testkit holds what the tests of several packages share.
package testkit

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/neon"
)

// T is the part of testing.T that rapid.T has too.
type T interface {
	Helper()
	Fatal(...any)
}

// Check ends the test on an error.
func Check(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Must returns value, and panics on an error, which fails the test.
func Must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// CPU returns the CPU.
func CPU() *device.Device { return Must(device.Open(device.CPU)) }

// CUDA returns the GPU, and skips the test on a machine without one.
func CUDA(t *testing.T) *device.Device {
	t.Helper()
	if err := device.FindGPU(); err != nil || !device.Linked {
		t.Skip("no GPU")
	}
	return Must(device.Open(device.CUDA))
}

// Neon is a very small neon213 for the tokenizer `bytes`.
func Neon() neon.Config {
	return neon.Config{Sizes: arch.Sizes{Context: 16, Vocab: 257}, Width: 16, Heads: 2, Hidden: 24, Layers: 2, Kernel: 3}
}

// Delta is a very small DeltaSLM for the tokenizer `bytes`, with every part in use.
func Delta() deltaslm.Config {
	return deltaslm.Config{
		Sizes: arch.Sizes{Context: 16, Vocab: 257}, Width: 16, Heads: 2, Hidden: 24, Passes: []int{2, 1}, DepthCycles: []float64{2, 4},
		Order: 4, State: 16, Basis: layers.Triangle, Tracker: true, RoPE: true,
	}
}

// Weights returns a model's first weights.
func Weights(m arch.Model, seed uint64) tensor.Set {
	weights := tensor.Set{}
	for _, w := range Must(arch.Weights(m)) {
		weights[w.Name] = tensor.Of(w.Initial(seed), w.Shape...)
	}
	return weights
}

// Tokens returns random ids [rows, length] below vocab.
func Tokens(seed uint64, vocab, rows, length int) tensor.Tensor {
	random, ids := rand.New(rand.NewPCG(seed, 0)), make([]int32, rows*length)
	for i := range ids {
		ids[i] = random.Int32N(int32(vocab))
	}
	return tensor.Of(ids, rows, length)
}

// Case is one forward and backward pass.
type Case struct {
	Model           arch.Model
	Weights         tensor.Set
	Tokens, Targets tensor.Tensor  // without Targets there is no loss and no gradient
	Docs            *tensor.Tensor // used by a model that separates documents
	Pass            arch.Pass      // float32 unless it says otherwise
	Dropout         bool
	LossChunk       int
}

// Run returns "logits", "loss" and "grad.NAME" for each trained weight, as the reference files name them.
func (c Case) Run(d *device.Device) tensor.Set {
	names, inputs := []string{"logits"}, []tensor.Tensor(nil)
	program := Must(d.Compile(context.Background(), "test", func(g *graph.Graph) []*graph.Node {
		input := func(name string, t tensor.Tensor) *graph.Node {
			inputs = append(inputs, t)
			return graph.Parameter(g, name, t.Shape)
		}
		nodes, p := map[string]*graph.Node{}, c.Pass
		var trained []*graph.Node
		var gradientNames []string
		for _, w := range Must(arch.Weights(c.Model)) {
			if nodes[w.Name] = input(w.Name, c.Weights[w.Name]); !w.Frozen {
				trained, gradientNames = append(trained, nodes[w.Name]), append(gradientNames, "grad."+w.Name)
			}
		}
		p.DType, p.Lookup = cmp.Or(p.DType, dtypes.Float32), func(w arch.Weight) *graph.Node { return nodes[w.Name] }
		if _, separates := c.Model.(arch.Packer); separates && c.Docs != nil {
			p.Docs = input("docs", *c.Docs)
		}
		if c.Dropout {
			p.DropoutKeys = graph.Iota(g, shapes.Make(dtypes.Uint32, c.Tokens.Shape.Dim(0)), 0)
		}
		hidden, head := c.Model.Forward(p, input("tokens", c.Tokens))
		logits := graph.ConvertDType(layers.Linear(hidden, head), dtypes.Float32)
		if c.Targets.Data == nil {
			return []*graph.Node{logits}
		}
		loss := layers.CrossEntropy(hidden, head, input("targets", c.Targets), c.LossChunk)
		names = append(append(names, "loss"), gradientNames...)
		return append([]*graph.Node{logits, loss}, autodiff.Gradient(loss, trained...)...)
	}))
	defer program.Free()
	results := tensor.Set{}
	for i, result := range Must(program.Fetch(nil, inputs...)) {
		results[names[i]] = result
	}
	return results
}

// Distance is ‖got − want‖ / ‖want‖, and infinite if either is not finite or their lengths differ.
func Distance(got, want []float32) float64 {
	if len(got) != len(want) {
		return math.Inf(1)
	}
	var difference, norm float64
	for i := range want {
		difference += math.Pow(float64(got[i])-float64(want[i]), 2)
		norm += math.Pow(float64(want[i]), 2)
	}
	if math.IsNaN(difference) {
		return math.Inf(1)
	}
	return math.Sqrt(difference / max(norm, 1e-60))
}
