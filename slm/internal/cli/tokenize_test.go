package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// dataCommand runs a command line, in which DIR stands for dir. It returns standard output, or else standard error.
func dataCommand(t *testing.T, dir, line, stdin string) (output string, ok bool) {
	t.Setenv("SLMLAB_CACHE", filepath.Join(dir, ".cache"))
	args := strings.Fields(line)
	for i := range args {
		args[i] = strings.Replace(args[i], "DIR", dir, 1)
	}
	var stdout, stderr strings.Builder
	if Run(t.Context(), args, strings.NewReader(stdin), &stdout, &stderr) != 0 {
		return stderr.String(), false
	}
	return strings.ReplaceAll(stdout.String(), dir, "DIR"), true
}

// The lines run in order, and later ones use what earlier ones wrote.
func TestTokenizeAndPrepareCommands(t *testing.T) {
	dir := t.TempDir()
	for _, c := range [][3]string{
		{"tokenize --tokenizer bytes", "a\r\n", "64 201 198\n"},
		{"tokenize --tokenizer bytes --json", "\ufeffab", `{"tokens":[64,65]}` + "\n"},
		{"tokenize --tokenizer bytes --json", "", `{"tokens":[]}` + "\n"},
		{"tokenize --tokenizer bytes --pieces", "a\n", "64\t\"a\"\n198\t\"\\n\"\n"},
		{"tokenize --tokenizer bytes --decode", "[64, 187]\n", "a\xff"},
		{"tokenize --tokenizer bytes -", "a\r\n", "64 198 256\n"},
		{"tokenize --learn 258 --out DIR/t.json", "ab ab", "a vocabulary of 258 tokens is in DIR/t.json\n"},
		{"prepare - --tokenizer DIR/t.json --field body --out DIR/out --json", `{"body":"ab"}` + "\n" + `{"body":"b"}`, `{"documents":2,"tokens":4}` + "\n"},
		{"tokenize DIR/out --tokenizer DIR/out --max-tokens 3", "", "256 257 65\n"},
	} {
		if got, _ := dataCommand(t, dir, c[0], c[1]); got != c[2] {
			t.Errorf("%s: got %q, want %q", c[0], got, c[2])
		}
	}
	for _, c := range [][3]string{
		{"tokenize --tokenizer bytes --decode", "64 257", `"257" is not an id`},
		{"tokenize --tokenizer bytes DIR/out", "", "another tokenizer"},
		{"tokenize --learn 300", "", "go together"},
		{"tokenize --learn 0 --out DIR/u.json", "", "from 257"},
		{"tokenize --learn 257 --out DIR/out", "a", "tokenizer.json exists"},
		{"tokenize --learn 257 --out DIR/u.json DIR/out", "", "learned from text"},
		{"prepare - --tokenizer bytes --out DIR/bad", `{"body":"a"}`, `standard input: line 1: no field "text", only ["body"]`},
		{"bench tokenize --tokenizer bytes --runs 0", "", "at least 1"},
	} {
		if got, ok := dataCommand(t, dir, c[0], c[1]); ok || !strings.Contains(got, c[2]) {
			t.Errorf("%s: got %q, want an error with %q", c[0], got, c[2])
		}
	}
	if _, err := os.Stat(filepath.Join(dir, "bad")); err == nil {
		t.Error("a failed prepare left its folder")
	}
}

func TestBenchTokenizeCommand(t *testing.T) {
	output, _ := dataCommand(t, t.TempDir(), "bench tokenize --tokenizer bytes --max-tokens 1000 --runs 2 --json", "")
	var got map[string]float64
	if err := json.Unmarshal([]byte(output), &got); err != nil || got["tokens"] != 1000 || got["tokens_per_s"] != 1000/got["seconds"] {
		t.Errorf("got %s", output)
	}
}
