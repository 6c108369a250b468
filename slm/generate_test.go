package slm

import (
	"context"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"pgregory.net/rapid"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func loadReference(name string) *Model {
	return testkit.Must(Load(filepath.Join("testdata", "reference", name), Options{Device: "cpu"}))
}

func withFirstWeights(config arch.Model, progress Progress) *Model {
	bytes := testkit.Must(tokenizer.Load(context.Background(), tokenizer.Bytes))
	return newModel(modelfile.Model{Config: config, Weights: testkit.Weights(config, 1), Tokenizer: bytes}, Options{Device: "cpu", Progress: progress})
}

// continuations returns the tokens, their log-probabilities and the text for each prompt.
func continuations(t *testing.T, m *Model, o GenerateOptions, prompts ...string) (tokens [][]int32, logProbs [][]float32, texts []string) {
	t.Helper()
	tokens, logProbs, texts = make([][]int32, len(prompts)), make([][]float32, len(prompts)), make([]string, len(prompts))
	for piece, err := range m.GenerateBatch(t.Context(), prompts, o) {
		if i := piece.Prompt; err != nil || !utf8.ValidString(piece.Text) {
			t.Errorf("got %q and the error %v", piece.Text, err)
		} else {
			tokens[i], logProbs[i], texts[i] = append(tokens[i], piece.Token), append(logProbs[i], piece.LogProb), texts[i]+piece.Text
		}
	}
	return tokens, logProbs, texts
}

func wantClose(t *testing.T, what string, got, want []float32, tolerance float64) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance }) {
		t.Errorf("%s: got %.8v, want %.8v", what, got, want)
	}
}

// generatesWhatItScores also covers the windows past the context, which both must cut alike.
func generatesWhatItScores(t *testing.T, m *Model, count int) {
	t.Helper()
	prompts := []string{"", "ab", "a longer one"}
	tokens, logProbs, texts := continuations(t, m, GenerateOptions{Tokens: count, Temperature: 1.5, Seed: 3}, prompts...)
	for i, prompt := range prompts {
		scores := testkit.Must(m.ScoreTokens(t.Context(), slices.Concat(m.promptTokens(prompt), tokens[i]), 0))
		wantClose(t, "after "+prompt, logProbs[i], scores.LogProbs[len(scores.LogProbs)-len(tokens[i]):], 1e-4)
		end := slices.Index(tokens[i], 256)
		if end < 0 && len(tokens[i]) != count || end >= 0 && end != len(tokens[i])-1 {
			t.Errorf("made %d of %d tokens, with end-of-text at %d", len(tokens[i]), count, end)
		}
		written := slices.DeleteFunc(tokens[i], func(token int32) bool { return token == 256 })
		if want := string([]rune(m.Tokenizer().Decode(written))); texts[i] != want {
			t.Errorf("the pieces make %q, and the tokens %q", texts[i], want)
		}
	}
}

func TestGenerateAgreesWithScore(t *testing.T) {
	generatesWhatItScores(t, withFirstWeights(testkit.Neon(), nil), 300)
	generatesWhatItScores(t, withFirstWeights(testkit.Delta(), nil), 60)
}

// The programs share their weights, which the backend repacks for whichever runs first.
func TestRoundedModelsScoreAndGenerateInEitherOrder(t *testing.T) {
	for _, dtype := range []string{"bf16", "int8"} {
		config := testkit.Must(arch.With(testkit.Neon(), map[string]any{"width": 64, "hidden": 128}))
		m, want := withFirstWeights(config, nil), testkit.Must(withFirstWeights(config, nil).Score(t.Context(), "light", 0)).LogProbs
		m.options.DType = dtype
		score := func() {
			got := testkit.Must(m.Score(t.Context(), "light", 2)).LogProbs
			if wantClose(t, dtype, got, want, 0.05); slices.Equal(got, want) {
				t.Errorf("%s rounded nothing", dtype)
			}
		}
		score()
		first := testkit.Must(m.Complete(t.Context(), "light", GenerateOptions{Tokens: 5}))
		m.Close()
		if again := testkit.Must(m.Complete(t.Context(), "light", GenerateOptions{Tokens: 5})); again != first {
			t.Errorf("%s gave %q, and then %q", dtype, first, again)
		}
		score()
	}
}

func TestSeedsAndBatches(t *testing.T) {
	m, o := loadReference("neon213"), GenerateOptions{Tokens: 12, Temperature: 4, TopK: 50, TopP: 0.95, RepetitionPenalty: 1.2}
	_, _, texts := continuations(t, m, o, slices.Repeat([]string{"light"}, mostAtOnce+1)...)
	var group sync.WaitGroup
	for range 3 {
		group.Go(func() {
			if alone, err := m.Complete(t.Context(), "light", o); alone != texts[0] || err != nil {
				t.Errorf("alone the text is %q (%v), and in a batch %q", alone, err, texts[0])
			}
		})
	}
	group.Wait()
	m.Close()
	o.Seed++
	texts = append(texts, testkit.Must(m.Complete(t.Context(), "light", o)))
	if slices.Sort(texts); len(slices.Compact(texts)) != mostAtOnce+2 {
		t.Errorf("some samples are the same: %q", texts)
	}
}

func TestGenerateStops(t *testing.T) {
	m := loadReference("neon213")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var seen []error
	for _, err := range m.Generate(ctx, "a", GenerateOptions{}) {
		seen = append(seen, err)
		cancel()
	}
	if len(seen) != 2 || seen[0] != nil || !errors.Is(seen[1], context.Canceled) {
		t.Errorf("after cancelling it yielded %v", seen)
	}
	for _, err := range m.GenerateBatch(t.Context(), make([]string, mostAtOnce+1), GenerateOptions{Tokens: 2}) {
		testkit.Check(t, err)
		break // the loop panics if it is called again
	}
	m = loadReference("neon213")
	m.stored.Weights["token_emb.weight"].Floats()[40] = float32(math.NaN())
	if _, err := m.Complete(t.Context(), "a", GenerateOptions{}); err == nil || !strings.Contains(err.Error(), "token_emb.weight") {
		t.Errorf("a NaN among the weights gave the error %v", err)
	}
}

func TestCharactersAreNeverSplit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := slices.Concat([]byte(rapid.String().Draw(t, "valid")), rapid.SliceOf(rapid.Byte()).Draw(t, "any"))
		var got, whole string
		var pending []byte
		for rest := text; len(rest) > 0; got += whole {
			size := rapid.IntRange(1, len(rest)).Draw(t, "size")
			whole, pending = wholeCharacters(append(pending, rest[:size]...), size == len(rest))
			rest = rest[size:]
		}
		if want := string([]rune(string(text))); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// lookingBack is a user's own model, with one way of seeing the past.
type lookingBack struct {
	arch.Sizes
	Way string
}

func (lookingBack) Architecture() string { return "looking-back" }

func (m lookingBack) Forward(p arch.Pass, tokens *graph.Node) (hidden, head *graph.Node) {
	head = p.Embedding("table", arch.Normal(0.3), m.Vocab, 32, false)
	x, places := layers.Embed(head, tokens, p.DType), p.Weight("places", arch.Normal(0.3), m.Context, 32)
	heads, taps, length := layers.SplitHeads(x, 2), p.Weight("taps", arch.FanIn, 32, 3), tokens.Shape().Dim(1)
	var past *graph.Node
	switch m.Way {
	case "Pass":
		past = graph.Add(layers.MergeHeads(p.Attend(heads, heads, heads)), p.Conv(layers.Embed(places, p.Positions(tokens), p.DType), taps))
	case "Attention":
		past = layers.MergeHeads(layers.Attention(heads, heads, heads, nil))
	case "CausalConv":
		past = layers.CausalConv(x, taps, nil)
	case "positions":
		past = graph.InsertAxes(graph.SliceAxis(places, 0, graph.AxisRange(0, length)), 0)
	case "far":
		past = graph.SliceAxis(graph.Pad(x, graph.ScalarZero(x.Graph(), x.DType()), graph.PadAxis{}, graph.PadAxis{Start: 15}, graph.PadAxis{}), 1, graph.AxisRange(0, length))
	case "state that counts padding":
		if past = graph.CumSum(x, 1); p.State != nil {
			past = graph.Add(past, p.Remembered(x.Graph(), "sum", shapes.Make(dtypes.Float32, x.Shape().Dim(0), 1, 32)))
			p.Remember("sum", graph.SliceAxis(past, 1, graph.AxisElem(-1)))
		}
	}
	return graph.Add(x, past), head
}

type noteTaker struct {
	Quiet
	notes string
}

func (n *noteTaker) Note(message string) { n.notes += message }

func TestOwnModelsGenerateRightly(t *testing.T) {
	for _, way := range []string{"Pass", "Attention", "CausalConv", "positions", "far", "state that counts padding"} {
		t.Run(way, func(t *testing.T) {
			var progress noteTaker
			generatesWhatItScores(t, withFirstWeights(lookingBack{arch.Sizes{Context: 16, Vocab: 257}, way}, &progress), 20)
			if slow := strings.Contains(progress.notes, "without a cache"); slow == (way == "Pass") {
				t.Errorf("the notes are %q", progress.notes)
			}
		})
	}
}

func TestAHugeContextIsRefusedAndNotAllocated(t *testing.T) {
	m := withFirstWeights(testkit.Must(arch.With(testkit.Neon(), map[string]any{"context": 1 << 24})), nil)
	_, short := m.Complete(t.Context(), "a", GenerateOptions{Tokens: 3})
	_, long := m.Complete(t.Context(), "a", GenerateOptions{Tokens: math.MaxInt})
	_, scored := m.Score(t.Context(), strings.Repeat("a", 1<<20), 0)
	if short != nil || long == nil || scored == nil {
		t.Errorf("the errors are %v, %v and %v", short, long, scored)
	}
}
