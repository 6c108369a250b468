package slm_test

import (
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
	"github.com/slmlab/slmlab/slm/neon"
)

// compare fails unless got has the same tensors as want, each within its tolerance.
func compare(t *testing.T, got, want tensor.Set, logits, gradients float64) {
	t.Helper()
	if a, b := slices.Sorted(maps.Keys(got)), slices.Sorted(maps.Keys(want)); !slices.Equal(a, b) {
		t.Fatalf("got the tensors %v, want %v", a, b)
	}
	worst := map[bool]float64{}
	for name := range want {
		isGradient, tolerance := strings.HasPrefix(name, "grad."), logits
		if isGradient {
			tolerance = gradients
		}
		distance := testkit.Distance(got[name].Floats(), want[name].Floats())
		if worst[isGradient] = max(worst[isGradient], distance); distance > tolerance {
			t.Errorf("%s is off by %.2g, more than %g", name, distance, tolerance)
		}
	}
	t.Logf("logits and loss within %.2g, gradients within %.2g", worst[false], worst[true])
}

func matchesReference(t *testing.T, d *device.Device) {
	for _, name := range []string{"neon213", "deltaslm-none", "deltaslm-sine", "deltaslm-triangle"} {
		dir := filepath.Join("testdata", "reference", name)
		m := testkit.Must(modelfile.Load(dir, []arch.Model{neon.Config{}, deltaslm.Config{}}))
		want, _, err := tensor.Read(filepath.Join(dir, "expected.safetensors"))
		testkit.Check(t, err)
		c := testkit.Case{Model: m.Config, Weights: m.Weights, Tokens: want["tokens"], Targets: want["targets"], Docs: new(want["docs"])}
		maps.DeleteFunc(want, func(_ string, t tensor.Tensor) bool { return !t.Shape.DType.IsFloat() })

		t.Run(name, func(t *testing.T) { compare(t, c.Run(d), want, 1e-4, 1e-3) })
		c.Pass.Recompute, c.LossChunk = true, 33
		t.Run(name+" recomputed", func(t *testing.T) { compare(t, c.Run(d), want, 1e-4, 1e-3) })
	}
}

func TestReferenceOnCPU(t *testing.T)         { matchesReference(t, testkit.CPU()) }
func TestReferenceWithXLAGraphs(t *testing.T) { matchesReference(t, testkit.LikeXLA()) }
func TestReferenceOnCUDA(t *testing.T)        { matchesReference(t, testkit.CUDA(t)) }

// documents numbers rows so that a new document starts every `every` tokens.
func documents(rows, length, every int) *tensor.Tensor {
	docs := make([]int32, rows*length)
	for i := range docs {
		docs[i] = int32((i%length + 5*(i/length)) / every)
	}
	return new(tensor.Of(docs, rows, length))
}

// withHeadSize64 returns both models at a size for which CUDA runs flash attention.
// Order and state are the presets': over only 16 harmonics the error of a gradient
// scatters, in PyTorch as here, and the worst of them lies between 0.03 and 0.06.
func withHeadSize64() map[string]testkit.Case {
	n, d := testkit.Neon(), testkit.Delta()
	n.Context, n.Width, n.Hidden, n.Kernel = 128, 128, 256, 5
	d.Context, d.Width, d.Hidden, d.Order, d.State, d.Dropout = 128, 128, 256, 64, 64, 0.1
	cases := map[string]testkit.Case{}
	for _, m := range []arch.Model{n, d} {
		cases[m.Architecture()] = testkit.Case{
			Model: m, Weights: testkit.Weights(m, 1), Dropout: true,
			Tokens: testkit.Tokens(2, 257, 4, 128), Targets: testkit.Tokens(3, 257, 4, 128), Docs: documents(4, 128, 50),
		}
	}
	return cases
}

func halfPrecisionMatches(t *testing.T, d *device.Device) {
	for name, c := range withHeadSize64() {
		want := c.Run(testkit.CPU())
		c.Pass.DType = dtypes.BFloat16
		t.Run(name, func(t *testing.T) { compare(t, c.Run(d), want, 2e-2, 5e-2) })
		c.Pass.Recompute = true
		t.Run(name+" recomputed", func(t *testing.T) { compare(t, c.Run(d), want, 2e-2, 5e-2) })
	}
}

func TestHalfPrecisionOnCPU(t *testing.T)         { halfPrecisionMatches(t, testkit.CPU()) }
func TestHalfPrecisionWithXLAGraphs(t *testing.T) { halfPrecisionMatches(t, testkit.LikeXLA()) }
func TestHalfPrecisionOnCUDA(t *testing.T)        { halfPrecisionMatches(t, testkit.CUDA(t)) }

// Width and order make 184 columns, which a GPU's graph fills up to 192.
func fillingChangesNothing(t *testing.T, d *device.Device) {
	m := testkit.Delta()
	m.Width, m.Hidden, m.Order = 128, 96, 56
	c := testkit.Case{Model: m, Weights: testkit.Weights(m, 1), Tokens: testkit.Tokens(1, 257, 2, 8), Targets: testkit.Tokens(2, 257, 2, 8), Docs: documents(2, 8, 5)}
	compare(t, c.Run(d), c.Run(testkit.CPU()), 1e-4, 1e-3)
}

func TestFilledMatricesWithXLAGraphs(t *testing.T) { fillingChangesNothing(t, testkit.LikeXLA()) }
func TestFilledMatricesOnCUDA(t *testing.T)        { fillingChangesNothing(t, testkit.CUDA(t)) }

// changedPositions runs c on one row with and without a change to the tokens
// at the given places, and says for each position whether any logit differs by a bit.
func changedPositions(d *device.Device, c testkit.Case, length int, places ...int) []bool {
	ids := testkit.Tokens(4, 257, 1, length).Flat().([]int32)
	other := slices.Clone(ids)
	for _, place := range places {
		other[place] = (other[place] + 1) % 257
	}
	c.Tokens, c.Weights = tensor.Of(slices.Concat(ids, other), 2, length), testkit.Weights(c.Model, 5)
	if c.Docs != nil {
		c.Docs = new(tensor.Of(slices.Repeat(c.Docs.Flat().([]int32), 2), 2, length))
	}
	rows := slices.Collect(slices.Chunk(c.Run(d)["logits"].Floats(), 257))
	changed := make([]bool, length)
	for i := range changed {
		changed[i] = !slices.Equal(rows[i], rows[length+i])
	}
	return changed
}

func tokensReachOnlyWhatTheyShould(t *testing.T, d *device.Device) {
	delta := testkit.Delta()
	delta.Width, delta.Heads = 64, 1
	for _, dtype := range []dtypes.DType{dtypes.Float32, dtypes.BFloat16} {
		check := func(name string, m arch.Model, docs *tensor.Tensor, length int, places []int, want func(i int) bool) {
			changed := changedPositions(d, testkit.Case{Model: m, Docs: docs, Pass: arch.Pass{DType: dtype}}, length, places...)
			for i := range changed {
				if changed[i] != want(i) {
					t.Errorf("%s in %s: position %d changed: %v", name, dtype, i, changed[i])
					return
				}
			}
		}
		check("neon213", testkit.Neon(), nil, 16, []int{11}, func(i int) bool { return i >= 11 })
		check("documents of 20", delta, documents(1, 70, 20), 70, []int{27}, func(i int) bool { return i >= 27 && i < 40 })
		var thirds []int
		for i := 0; i < 1024; i += 3 {
			thirds = append(thirds, i)
		}
		check("1,024 documents", delta, documents(1, 1024, 1), 1024, thirds, func(i int) bool { return i%3 == 0 })
	}
}

func TestCausalityOnCPU(t *testing.T)  { tokensReachOnlyWhatTheyShould(t, testkit.CPU()) }
func TestCausalityOnCUDA(t *testing.T) { tokensReachOnlyWhatTheyShould(t, testkit.CUDA(t)) }

func TestXLAGraphsAtAnyLength(t *testing.T) {
	m := testkit.Neon()
	m.Layers, m.Kernel = 1, 7
	for _, length := range []int{1, 2, 5, 6, 12, 16} { // shorter than the kernel, and in blocks of every size
		c := testkit.Case{Model: m, Weights: testkit.Weights(m, 1), Tokens: testkit.Tokens(1, 257, 2, length), Targets: testkit.Tokens(2, 257, 2, length)}
		got, want := c.Run(testkit.LikeXLA()), c.Run(testkit.CPU())
		if length == 1 { // a lone token's query and key have no gradient to compare
			got, want = tensor.Set{"logits": got["logits"]}, tensor.Set{"logits": want["logits"]}
		}
		compare(t, got, want, 1e-5, 1e-4)
	}
}

func TestParameterCounts(t *testing.T) {
	for name, want := range map[string]int{"neon213": 26_491_264, "deltaslm": 21_698_880} {
		if got := arch.Trained(testkit.Must(arch.Weights(testkit.Must(slm.Preset(name)).Model))); got != want {
			t.Errorf("%s trains %d parameters, want %d", name, got, want)
		}
	}
}

func TestDropoutActsOnlyInTraining(t *testing.T) {
	m := testkit.Delta()
	m.Basis = layers.Sine
	c := testkit.Case{Model: m, Weights: testkit.Weights(m, 1), Tokens: testkit.Tokens(1, 257, 2, 16)}
	without := c.Run(testkit.CPU())["logits"].Floats()
	m.Dropout = 0.2
	c.Model = m
	if !slices.Equal(c.Run(testkit.CPU())["logits"].Floats(), without) {
		t.Error("dropout changed the logits outside training")
	}
	c.Dropout = true
	if distance := testkit.Distance(c.Run(testkit.CPU())["logits"].Floats(), without); distance < 0.05 || math.IsInf(distance, 0) {
		t.Errorf("dropout moved the logits by %g", distance)
	}
}
