package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// onModels runs a command line on the CPU, in which NEON and DELTA stand for reference models and DIR for dir.
func onModels(t *testing.T, dir, line, stdin string) (output string, ok bool) {
	references := filepath.Join("..", "..", "testdata", "reference")
	names := strings.NewReplacer("NEON", filepath.Join(references, "neon213"), "DELTA", filepath.Join(references, "deltaslm-triangle"))
	return dataCommand(t, dir, names.Replace(line)+" --device cpu", stdin)
}

func TestGenerateCommand(t *testing.T) {
	type sample struct {
		Text     string
		Tokens   []int32
		LogProbs []float32
	}
	generate := func(flags, stdin string) (result struct {
		sample
		Samples []sample
	}) {
		output, _ := onModels(t, t.TempDir(), "generate --model NEON --json --tokens 6 "+flags, stdin)
		if err := json.Unmarshal([]byte(output), &result); err != nil || len(result.LogProbs) != len(result.Tokens) {
			t.Fatalf("%s printed %s", flags, output)
		}
		return result
	}
	greedy := generate("--prompt a,b --temperature 0", "")
	for _, flags := range []string{"--top-k 1", "--top-p 0", "--top-p 1e-9", "--temperature 1e-30", "--temperature 0 --top-k 99999"} {
		if got := generate(flags, "a,b\r\n"); !slices.Equal(got.Tokens, greedy.Tokens) || len(got.Tokens) != 6 {
			t.Errorf("%s gave %v, and the likeliest tokens are %v", flags, got.Tokens, greedy.Tokens)
		}
	}
	if none := generate("--prompt a --tokens 0", ""); none.Tokens == nil || len(none.Tokens) > 0 {
		t.Errorf("no tokens are %v", none.Tokens)
	}
	if a, b := generate("--prompt a --temperature 9", ""), generate("--prompt a --temperature 9", ""); slices.Equal(a.Tokens, b.Tokens) {
		t.Errorf("without a seed, both runs gave %v", a.Tokens)
	}
	const flags = "--prompt a --prompt b --samples 2 --seed 0"
	s := generate(flags, "").Samples
	streamed, _ := onModels(t, t.TempDir(), "generate --model NEON --tokens 6 "+flags, "")
	if want := "a" + s[0].Text + "\n---\na" + s[1].Text + "\n---\nb" + s[2].Text + "\n---\nb" + s[3].Text + "\n"; streamed != want {
		t.Errorf("streamed %q, want %q", streamed, want)
	}
}

// The lines run in order, and later ones use what earlier ones wrote.
func TestCommandsThatRunAModel(t *testing.T) {
	dir := t.TempDir()
	testkit.Check(t, os.WriteFile(filepath.Join(dir, "q.jsonl"), []byte(`{"ctx":"a","endings":["b","c"],"label":0}`), 0o666))
	for _, c := range [][3]string{
		{"export --model DELTA --dtype int8 --out DIR/small", "", "wrote DIR/small"},
		{"score --model DIR/small --json", "\ufeffa\r\n", `{"tokens":[64,198],"logprobs":[-`},
		{"score --model DIR/small --json", "", `{"tokens":[],"logprobs":[]}`},
		{"score --model NEON --dtype bf16", "abc", "2 tokens predicted"},
		{"generate --model DIR/small --dtype int8 --prompt= --tokens 1 --json", "", `"prompt":""`},
		{"eval --model DIR/small - --json", "abc", `"tokens":3,"bytes":2`},
		{"eval --model NEON --choices DIR/q.jsonl", "", "chance is 50.00%"},
		{"inspect --preset neon213", "", "26,491,264"},
		{"inspect --model NEON --json", "", `"parameters":32576`},
		{"inspect --model NEON --taps", "", "blocks.1.attn.conv_i"},
		{"inspect --model NEON --weight ln_f.weight --json", "", `"shape":[32]`},
		{"inspect --model DIR/small --prompt abc", "", "stages.1.tracker.multipliers  [3 8]"},
		{"inspect --model DELTA --surface Down --stage 1 --pass 1.5 --wave sine", "", "stages.1.down.delta  [32 48]"},
		{"bench generate --preset neon213-tiny --tokens 4 --runs 1 --json", "", `{"tokens_per_s":`},
	} {
		if got, ok := onModels(t, dir, c[0], c[1]); !ok || !strings.Contains(got, c[2]) {
			t.Errorf("%s: got %q, want %q in it", c[0], got, c[2])
		}
	}
	for line, want := range map[string]string{
		"generate --model NEON --tokens -1":            "tokens is -1",
		"generate --model NEON --temperature -1":       "temperature is -1",
		"generate --model NEON --temperature NaN":      "temperature is NaN",
		"generate --model NEON --top-k -1":             "top-k is -1",
		"generate --model NEON --top-p 1.5":            "top-p is 1.5",
		"generate --model NEON --repetition-penalty 0": "penalty is 0",
		"generate --model NEON --samples 0":            "samples is 0",
		"generate --model NEON --dtype fp16":           `dtype is "fp16"`,
		"score --model NEON":                           "standard input: line 2 is not UTF-8",
		"score --model DIR":                            "not a model folder",
		"eval --model NEON":                            "give either",
		"export --model NEON --out DIR/small":          "already holds files",
		"import DIR/q.jsonl --tokenizer bytes --out x": "q.jsonl: cut short",
		"inspect --taps":                               "--model",
		"inspect --model NEON --width 64":              "has its sizes already",
		"inspect --model NEON --surface up":            "only DeltaSLM",
		"inspect --model NEON --weight ln_f":           "ln_f.weight",
	} {
		if got, ok := onModels(t, dir, line, "a\n\xff"); ok || !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want an error with %q", line, got, want)
		}
	}
}
