package datasets

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/datasets/opticks"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

func namesIn(folder string) (names []string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func useShardsOf(t *testing.T, tokens int64) {
	usual := shardTokens
	shardTokens = tokens
	t.Cleanup(func() { shardTokens = usual })
}

// testdata/version-1 stands for the folders that users have: never rewrite it.
func TestStoredFolderOfVersion1(t *testing.T) {
	const stored = "testdata/version-1"
	o := from(stored)
	o.Tokenizer = must(DefaultTokenizer([]string{Opticks, "missing", stored}))
	wantText(t, o, joined("Light.", "Colours."))

	useShardsOf(t, 10)
	out := t.TempDir()
	must(Prepare(t.Context(), from(file(t, "a.jsonl", asJSONLines("Light.", "Colours."))), out))
	if string(must(os.ReadFile(filepath.Join(out, manifestName)))) != string(must(os.ReadFile(filepath.Join(stored, manifestName)))) {
		t.Error("the format changed and its version did not")
	}
	if none, err := DefaultTokenizer([]string{Opticks, "testdata"}); none != nil || err != nil {
		t.Errorf("without a prepared folder: %v, %v", none, err)
	}
}

func TestBadPreparedFolders(t *testing.T) {
	for _, c := range []struct{ name, old, changed, want string }{
		{manifestName, `"version": 1`, `"version": 2, "bits": "many"`, "version 2, and this program reads up to 1"},
		{manifestName, `"tokens": 16`, `"tokens": 17`, "declares 17 tokens"},
		{manifestName, `"00001.tokens"`, `"00002.tokens"`, "00002.tokens"},
		{manifestName, `"00001.tokens"`, `"../00001.tokens"`, "not a file of the folder"},
		{manifestName, "}", "", "damaged"},
		{"00001.tokens", "\x00\x01", "\xff\xff", "00001.tokens does not have the size and checksum"},
		{"00000.tokens", "\x00\x01", "", "00000.tokens does not have the size and checksum"},
		{indexName, "\x07", "\x08", indexName},
	} {
		copied := t.TempDir()
		must(0, os.CopyFS(copied, os.DirFS("testdata/version-1")))
		path := filepath.Join(copied, c.name)
		writeFile(path, strings.Replace(string(must(os.ReadFile(path))), c.old, c.changed, 1))
		wantRefusal(t, from(copied), copied, c.want)
	}
	wantRefusal(t, Options{Sources: []string{"testdata/version-1"}, Tokenizer: wordTokenizer()}, "another tokenizer", tokenizerName)
}

func TestPreparedFolderIsTheSameAsItsText(t *testing.T) {
	useShardsOf(t, 1000)
	text, out := from(file(t, "a.jsonl", asJSONLines(numbered(0, 500)...))), filepath.Join(t.TempDir(), "new", "out")
	counts := must(Prepare(t.Context(), text, out))
	a, b := open(t, text), open(t, from(out))
	if counts != (Counts{500, a.Train.Len() + a.Validation.Len()}) || textOf(a.Train) != textOf(b.Train) || textOf(a.Validation) != textOf(b.Validation) {
		t.Errorf("they differ; the counts are %v", counts)
	}
	wantText(t, from(out), joined(numbered(0, 500)...))
}

func TestWideIDs(t *testing.T) {
	var definition map[string]any
	must(0, json.Unmarshal(byteTokenizer.JSON(), &definition))
	model := definition["model"].(map[string]any)
	vocabulary := model["vocab"].(map[string]any)
	for len(vocabulary) < 1<<16 {
		vocabulary[fmt.Sprint("filler", len(vocabulary))] = len(vocabulary)
	}
	vocabulary["ab"], model["merges"] = 1<<16, []string{"a b"}
	o, out := from(file(t, "a.txt", "ab")), t.TempDir()
	o.Tokenizer = must(tokenizer.Parse(must(json.Marshal(definition))))
	must(Prepare(t.Context(), o, out))
	o.Sources = []string{out}
	if got := idsOf(whole(t, o)); !slices.Equal(got, []int32{1 << 16, 256}) || must(readManifest(out)).Bits != 32 {
		t.Errorf("got %v", got)
	}
	o.Sources = []string{file(t, "a.bin", headerless(1))}
	wantRefusal(t, o, "16-bit ids")
}

func TestPrepareLosesNothing(t *testing.T) {
	useShardsOf(t, 4)
	out, bad := filepath.Join(t.TempDir(), "out"), from(file(t, "bad.jsonl", asJSONLines("fine")+"broken"))
	_, err := Prepare(t.Context(), bad, out)
	if wantError(t, err, "line 2"); len(namesIn(filepath.Dir(out))) != 0 {
		t.Errorf("a failure left %q", namesIn(out))
	}

	must(Prepare(t.Context(), from(file(t, "a.txt", "the first text")), out))
	writeFile(filepath.Join(out, "notes.txt"), "mine")
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Prepare(cancelled, from(Opticks), out); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	_, err = Prepare(t.Context(), bad, out)
	wantError(t, err, "line 2")
	_, err = Prepare(t.Context(), from(out), out)
	wantError(t, err, "prepared already")
	kept := whole(t, from(out))
	if got := textOf(kept); got != joined("the first text") {
		t.Errorf("after failures the folder has %q", got)
	}
	must(0, kept.Close())

	must(Prepare(t.Context(), from(file(t, "b.txt", "two")), out))
	wantText(t, from(out), joined("two"))
	if want := []string{"00000.tokens", indexName, "notes.txt", manifestName, tokenizerName}; !slices.Equal(namesIn(out), want) {
		t.Errorf("got %q, want %q", namesIn(out), want)
	}
	_, err = Prepare(t.Context(), from(Opticks), folder(t, map[string]string{tokenizerName: "a model's"}))
	wantError(t, err, "holds other files")
}

func TestProgressEndsOnce(t *testing.T) {
	for _, source := range []string{Opticks, "-"} {
		progress, o := tasks{}, from(source)
		o.Progress, o.Stdin = progress, strings.NewReader(opticks.Text)
		whole(t, o)
		calls := progress["tokenizing"]
		if len(calls) < 2 || slices.IndexFunc(calls, func(c [2]int64) bool { return c[0] == c[1] }) != len(calls)-1 {
			t.Errorf("%s: %v", source, calls)
		}
	}
}

// The sums are of the uint16 ids that Hugging Face's tokenizers gives.
func TestWikipediaHasHuggingFacesIDs(t *testing.T) {
	for name, want := range map[string]string{"gpt2": "68d9c5dd3b91bf50", "gpt2-16k": "e961bd8fa858d3f4", "neonbench-tok6": "3ee30f5e35f322e5"} {
		o, out := from(optional(t, "corpus")), t.TempDir()
		o.Tokenizer = must(tokenizer.Load(t.Context(), optional(t, "tokenizers/"+name+".json")))
		must(Prepare(t.Context(), o, out))
		if got := sha256.Sum256(must(os.ReadFile(filepath.Join(out, "00000.tokens")))); fmt.Sprintf("%.8x", got) != want {
			t.Errorf("%s: the ids differ", name)
		}
	}
}
