package decode

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// chances is the distribution that a Sampling stands for, found by sorting.
func chances(s Sampling, raw []float32, seen []int32) []float64 {
	logits, order := make([]float64, len(raw)), make([]int, len(raw))
	for i, logit := range raw {
		if logits[i], order[i] = float64(logit), i; seen[i] == 1 && s.Penalty != 0 {
			logits[i] *= math.Pow(s.Penalty, -math.Copysign(1, logits[i]))
		}
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(logits[b], logits[a]) })
	weights := make([]float64, len(raw))
	normalise := func() {
		var sum float64
		for _, weight := range weights {
			sum += weight
		}
		for i := range weights {
			weights[i] /= sum
		}
	}
	for _, i := range order[:min(cmp.Or(s.TopK, len(order)), len(order))] {
		weights[i] = math.Exp((logits[i] - logits[order[0]]) / max(s.Temperature, 1e-300))
	}
	normalise()
	var share float64
	for _, i := range order {
		if s.TopP > 0 && s.TopP < 1 && share >= s.TopP {
			weights[i] = 0
		}
		share += weights[i]
	}
	normalise()
	return weights
}

func samples(t *testing.T, d *device.Device) {
	const vocab, draws = 257, 600
	random := rand.New(rand.NewPCG(1, 1))
	logits, seen, noise := make([]float32, vocab), make([]int32, vocab), make([]float32, draws*drawsPerToken)
	for i := range logits {
		logits[i], seen[i] = float32(3*random.NormFloat64()), random.Int32N(2)
	}
	for i := range noise {
		noise[i] = random.Float32()
	}
	copy(noise, []float32{0, 0, 1 - 0x1p-24, 1 - 0x1p-24}) // the ends of the range must give allowed tokens too
	s := reference("neon213")
	s.Device = d
	e := engine(t, s)
	for _, sampling := range []Sampling{
		{}, {Penalty: 5}, {Temperature: 1}, {Temperature: 0.5, TopK: 1000, TopP: 1}, {Temperature: 1e-300}, {Temperature: 9, TopK: 1},
		{Temperature: 1e300, TopK: 3}, {Temperature: 2, TopP: 0.4}, {Temperature: 1, TopP: 1e-300}, {Temperature: 2, TopK: 9, TopP: 0.7, Penalty: 1.5},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			steps, numbers := e.sampler(sampling)
			program := testkit.Must(d.Compile(t.Context(), "sampling", func(g *Graph) []*Node {
				rows := func(x *Node) *Node { return BroadcastPrefix(x, draws) }
				return []*Node{steps.choose(rows(floats(g, "logits", vocab)), rows(IsPositive(integers(g, "seen", vocab))), floats(g, "numbers", 4), floats(g, "noise", draws, drawsPerToken))}
			}))
			defer program.Free()
			results := testkit.Must(program.Fetch(nil, tensor.Of(logits, vocab), tensor.Of(seen, vocab), numbers, tensor.Of(noise, draws, drawsPerToken)))
			counts := make([]float64, vocab)
			for _, token := range results[0].Flat().([]int32) {
				counts[token]++
			}
			for token, chance := range chances(sampling, logits, seen) {
				if want := draws * chance; math.Abs(counts[token]-want) > 4*math.Sqrt(want*(1-chance))+2 || chance == 0 && counts[token] > 0 {
					t.Errorf("%+v drew token %d %g times, where %.1f are expected", sampling, token, counts[token], want)
				}
			}
		})
	}
}

func TestSamplingOnCPU(t *testing.T)         { samples(t, testkit.CPU()) }
func TestSamplingWithGPUGraphs(t *testing.T) { samples(t, likeGPU()) }
func TestSamplingOnCUDA(t *testing.T)        { samples(t, testkit.CUDA(t)) }

func TestPenaltyCountsThePromptAndWhatFollows(t *testing.T) {
	for _, d := range []*device.Device{testkit.CPU(), likeGPU()} {
		s := reference("neon213")
		s.Device = d
		r := Request{Prompts: [][]int32{prompt(1, 85)}, Tokens: 30, Sampling: Sampling{Penalty: 3}} // outgrows the context
		tokens, logits := run(t, engine(t, s), r)
		seen := make([]int32, 257)
		for i, token := range slices.Concat(r.Prompts[0], tokens[0]) {
			if step := i - len(r.Prompts[0]); step >= 0 && chances(r.Sampling, logits[0][step], seen)[token] != 1 {
				t.Fatalf("step %d took token %d, which is not the likeliest after the penalty", step, token)
			}
			seen[token] = 1
		}
	}
}
