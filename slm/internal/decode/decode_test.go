package decode

import (
	"context"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
	"github.com/slmlab/slmlab/slm/neon"
)

const endOfText = 256

// plainBackend hides the compound operator by which the layers recognise the Go backend.
type plainBackend struct{ compute.Backend }

func (b plainBackend) Capabilities() compute.Capabilities {
	capabilities := b.Backend.Capabilities().Clone()
	capabilities.Operations[compute.OpTypeFusedRoPE] = false
	return capabilities
}

// likeGPU runs on the CPU the very graphs that a GPU is given.
func likeGPU() *device.Device {
	return &device.Device{Backend: plainBackend{testkit.CPU().Backend}, Kind: device.CUDA}
}

func reference(name string) Setup {
	m := testkit.Must(modelfile.Load(filepath.Join("..", "..", "testdata", "reference", name), []arch.Model{neon.Config{}, deltaslm.Config{}}))
	return Setup{Model: m.Config, Weights: m.Weights, EndOfText: endOfText, Device: testkit.CPU(), Matrices: dtypes.Float32}
}

func engine(t *testing.T, s Setup) *Engine {
	e := testkit.Must(New(t.Context(), s))
	t.Cleanup(e.Free)
	return e
}

func prompt(seed uint64, length int) []int32 {
	return testkit.Tokens(seed, endOfText, 1, length).Flat().([]int32)
}

// run returns each row's new tokens, and the logits that each was chosen from.
func run(t *testing.T, e *Engine, r Request) (tokens [][]int32, logits [][][]float32) {
	t.Helper()
	for i := len(r.Seeds); i < len(r.Prompts); i++ {
		r.Seeds = append(r.Seeds, [2]uint64{7, uint64(i)})
	}
	r.Logits, tokens, logits = true, make([][]int32, len(r.Prompts)), make([][][]float32, len(r.Prompts))
	for step, err := range e.Generate(context.Background(), r) {
		testkit.Check(t, err)
		for i, row := range slices.Collect(slices.Chunk(step.Logits, e.Model.Dimensions().Vocab)) {
			tokens[i], logits[i] = append(tokens[i], step.Tokens[i]), append(logits[i], row)
		}
	}
	return tokens, logits
}

// wholePass returns the logits of each token as training computes them.
func wholePass(s Setup, tokens []int32) [][]float32 {
	docs := make([]int32, len(tokens))
	for i := 1; i < len(docs); i++ {
		if docs[i] = docs[i-1]; tokens[i-1] == s.EndOfText {
			docs[i]++
		}
	}
	c := testkit.Case{Model: s.Model, Weights: s.Weights, Tokens: tensor.Of(tokens, 1, len(tokens)), Docs: new(tensor.Of(docs, 1, len(docs)))}
	return slices.Collect(slices.Chunk(c.Run(testkit.CPU())["logits"].Floats(), s.Model.Dimensions().Vocab))
}

func furthest(got, want [][]float32) (worst float64) {
	for i := range want {
		for j := range want[i] {
			worst = max(worst, math.Abs(float64(got[i][j]-want[i][j])))
		}
	}
	return worst
}

// decodingError compares decoded logits with those of whole passes. In float32
// it is the largest difference, and with rounded matrices the relative distance.
func decodingError(t *testing.T, e *Engine, r Request) (worst float64) {
	t.Helper()
	r.Temperature = 2
	tokens, logits := run(t, e, r)
	for i, prompt := range r.Prompts {
		if len(tokens[i]) != r.Tokens {
			t.Fatalf("made %d tokens, not %d", len(tokens[i]), r.Tokens)
		}
		want := wholePass(e.Setup, slices.Concat(prompt, tokens[i][:r.Tokens-1]))
		if want = want[len(prompt)-1:]; e.Matrices == dtypes.Float32 {
			worst = max(worst, furthest(logits[i], want))
		} else {
			worst = max(worst, testkit.Distance(slices.Concat(logits[i]...), slices.Concat(want...)))
		}
	}
	return worst
}

func requests() []Request {
	twoDocuments := slices.Concat(prompt(4, 9), []int32{endOfText}, prompt(5, 3))
	return []Request{
		{Prompts: [][]int32{prompt(1, 2)}, Tokens: 3}, // shorter than the kernel
		{Prompts: [][]int32{prompt(2, 37)}, Tokens: 40},
		{Prompts: [][]int32{prompt(3, 1), twoDocuments, prompt(6, 30), append(prompt(7, 4), endOfText)}, Tokens: 12},
		{Prompts: [][]int32{prompt(3, 1), twoDocuments}, Tokens: 5, Uncached: true},
	}
}

func decodesLikeWholePasses(t *testing.T, d *device.Device, names []string, requests []Request) {
	for _, name := range names {
		for dtype, tolerance := range map[dtypes.DType]float64{dtypes.Float32: 1e-4, dtypes.BFloat16: 0.04, dtypes.Int8: 0.06} {
			if dtype == dtypes.Int8 && d.Kind == device.CUDA {
				continue
			}
			t.Run(name+" "+dtype.String(), func(t *testing.T) {
				t.Parallel()
				s := reference(name)
				s.Device, s.Matrices = d, dtype
				e := engine(t, s)
				for i, r := range requests {
					worst := decodingError(t, e, r)
					if t.Logf("request %d: within %.2g", i, worst); !(worst <= tolerance) {
						t.Errorf("request %d: the logits are off by more than %g", i, tolerance)
					}
				}
			})
		}
	}
}

var references = []string{"neon213", "deltaslm-triangle", "deltaslm-sine", "deltaslm-none"}

func TestDecodingOnCPU(t *testing.T) {
	decodesLikeWholePasses(t, testkit.CPU(), references, requests())
}
func TestDecodingWithGPUGraphs(t *testing.T) {
	decodesLikeWholePasses(t, likeGPU(), references[:2], requests())
}
func TestDecodingOnCUDA(t *testing.T) {
	decodesLikeWholePasses(t, testkit.CUDA(t), references[:2], requests()[1:3])
}
