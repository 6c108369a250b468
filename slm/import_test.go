package slm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/internal/decode"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

var neonBenchFile = filepath.Join("testdata", "neonbench-pth", "model.pth")

// standInTokenizer has the size of NeonBench's, and other tokens.
func standInTokenizer(t *testing.T) *tokenizer.Tokenizer {
	var file map[string]any
	testkit.Check(t, json.Unmarshal(loadReference("neon213").Tokenizer().JSON(), &file))
	for id := 257; id < 16384; id++ {
		file["model"].(map[string]any)["vocab"].(map[string]any)[fmt.Sprint("token", id)] = id
	}
	file["model"].(map[string]any)["vocab"].(map[string]any)["<|endoftext|>"] = 256
	return testkit.Must(tokenizer.Parse(testkit.Must(json.Marshal(file))))
}

func TestImportGivesWhatNeonBenchGives(t *testing.T) {
	var want struct {
		Text           string
		Tokens, Greedy []int32
		LogProbs       []float32
		GreedyLogProbs []float32 `json:"greedy_logprobs"`
	}
	testkit.Check(t, json.Unmarshal(testkit.Must(os.ReadFile(filepath.Join("testdata", "neonbench-pth", "expected.json"))), &want))
	dir := t.TempDir()
	testkit.Check(t, testkit.Must(Import(neonBenchFile, standInTokenizer(t))).Save(dir))
	m := testkit.Must(Load(dir, Options{Device: "cpu"}))
	wantClose(t, "the scores", testkit.Must(m.ScoreTokens(t.Context(), want.Tokens, 0)).LogProbs, want.LogProbs, 1e-4)
	var tokens []int32
	var logProbs []float32
	request := decode.Request{Prompts: [][]int32{want.Tokens}, Tokens: len(want.Greedy), Seeds: make([][2]uint64, 1)}
	for step, err := range testkit.Must(m.engine(t.Context())).Generate(t.Context(), request) {
		testkit.Check(t, err)
		tokens, logProbs = append(tokens, step.Tokens...), append(logProbs, step.LogProbs...)
	}
	if wantClose(t, "the greedy scores", logProbs, want.GreedyLogProbs, 1e-4); !slices.Equal(tokens, want.Greedy) {
		t.Errorf("generated %v, want %v", tokens, want.Greedy)
	}
	if _, err := Import(neonBenchFile, loadReference("neon213").Tokenizer()); err == nil || !strings.Contains(err.Error(), "257 tokens") {
		t.Errorf("a tokenizer of another size gave the error %v", err)
	}

	t.Run("with NeonBench's tokenizer", func(t *testing.T) {
		text, err := os.ReadFile(filepath.Join("..", "..", "shared", "tokenizers", "neonbench-tok6.json"))
		if err != nil {
			t.Skip("it is not here")
		}
		m := testkit.Must(Import(neonBenchFile, testkit.Must(tokenizer.Parse(text)), Options{Device: "cpu"}))
		wantClose(t, "the scores", testkit.Must(m.Score(t.Context(), want.Text, 0)).LogProbs, want.LogProbs, 1e-4)
		if tokens, _, _ := continuations(t, m, GenerateOptions{Tokens: len(want.Greedy)}, want.Text, ""); !slices.Equal(tokens[0], want.Greedy) {
			t.Errorf("generated %v, want %v", tokens[0], want.Greedy)
		}
	})
}

func TestExportLoadsAgain(t *testing.T) {
	for _, name := range []string{"neon213", "deltaslm-triangle"} {
		m := loadReference(name)
		want := testkit.Must(m.Score(t.Context(), "Rays of light are refracted.", 0)).LogProbs
		size := func(dir string) float64 {
			return float64(testkit.Must(os.Stat(filepath.Join(dir, modelfile.WeightsFile))).Size())
		}
		for dtype, most := range map[string]struct{ share, distance float64 }{"fp32": {1.01, 0}, "fp16": {0.56, 1e-3}, "bf16": {0.56, 1e-2}, "int8": {0.37, 2e-2}} {
			dir, again := t.TempDir(), t.TempDir()
			testkit.Check(t, m.Export(dir, dtype))
			exported := testkit.Must(Load(dir, Options{Device: "cpu"}))
			distance := testkit.Distance(testkit.Must(exported.Score(t.Context(), "Rays of light are refracted.", 0)).LogProbs, want)
			if share := size(dir) / size(filepath.Join("testdata", "reference", name)); share > most.share || distance > most.distance {
				t.Errorf("%s in %s has %.2f of the size, and moves the scores by %.2g", name, dtype, share, distance)
			}
			testkit.Check(t, exported.Export(again, dtype))
			for weight, twice := range testkit.Must(Load(again)).stored.Weights {
				if !slices.Equal(twice.Floats(), exported.stored.Weights[weight].Floats()) || twice.Shape.Rank() == 1 && !slices.Equal(twice.Data, m.stored.Weights[weight].Data) {
					t.Errorf("%s in %s: a second export, or any of a vector, changed it", weight, dtype)
				}
			}
			if m.Export(dir, dtype) == nil {
				t.Error("an export replaced another")
			}
		}
	}
	m := loadReference("neon213")
	m.stored.Weights["token_emb.weight"].Floats()[0] = 1e5
	if err := m.Export(t.TempDir(), "fp16"); err == nil || !strings.Contains(err.Error(), "token_emb.weight") {
		t.Errorf("a value past float16's range gave the error %v", err)
	}
}
