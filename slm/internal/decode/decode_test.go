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

func TestRowsOutgrowTheContextEachOnTheirOwn(t *testing.T) {
	for _, m := range []arch.Model{testkit.Neon(), testkit.Delta(), testkit.Must(arch.With(testkit.Neon(), map[string]any{"context": 1}))} {
		for _, d := range []*device.Device{testkit.CPU(), likeGPU()} {
			s := Setup{Model: m, Weights: testkit.Weights(m, 1), EndOfText: endOfText, Device: d, Matrices: dtypes.Float32}
			r, context := Request{Prompts: [][]int32{prompt(1, 3), prompt(2, 16), prompt(3, 40)}, Tokens: 17, Sampling: Sampling{Temperature: 1}}, m.Dimensions().Context
			tokens, logits := run(t, engine(t, s), r)
			for row, window := range r.Prompts {
				window = window[max(0, len(window)-context):]
				for step, token := range tokens[row] {
					if step%4 == 0 {
						if worst := furthest(logits[row][step:][:1], wholePass(s, window)[len(window)-1:]); !(worst < 1e-4) {
							t.Fatalf("%s, row %d, step %d: off by %g", m.Architecture(), row, step, worst)
						}
					}
					if window = append(slices.Clone(window), token); len(window) > context {
						window = window[len(window)-context/2-1:]
					}
				}
			}
		}
	}
}

func scoresLikeWholePasses(t *testing.T, d *device.Device) {
	s := reference("deltaslm-triangle")
	s.Device = d
	rows := [][]int32{slices.Concat(prompt(1, 20), []int32{endOfText}, prompt(2, 76)), prompt(3, 2), prompt(4, 50)}
	for i, scores := range testkit.Must(engine(t, s).Score(t.Context(), rows, 2)) {
		for j, logits := range wholePass(s, rows[i][:len(rows[i])-1]) {
			want := chances(Sampling{Temperature: 1}, logits, make([]int32, len(logits)))
			ranked := slices.Sorted(slices.Values(want))
			got := []float32{scores.LogProbs[j], scores.LikeliestLogProbs[2*j], scores.LikeliestLogProbs[2*j+1], scores.LikeliestLogProbs[2*j+1]}
			for k, chance := range []float64{want[rows[i][j+1]], ranked[256], ranked[255], want[scores.Likeliest[2*j+1]]} {
				if !(math.Abs(float64(got[k])-math.Log(chance)) < 2e-4) {
					t.Fatalf("row %d, token %d, number %d: got %g, want %g", i, j, k, got[k], math.Log(chance))
				}
			}
		}
	}
}

func TestScoringOnCPU(t *testing.T)  { scoresLikeWholePasses(t, testkit.CPU()) }
func TestScoringOnCUDA(t *testing.T) { scoresLikeWholePasses(t, testkit.CUDA(t)) }
