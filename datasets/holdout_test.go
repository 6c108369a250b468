package datasets

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cespare/xxhash/v2"
	"pgregory.net/rapid"
)

func TestAddingFilesMovesNothingAcross(t *testing.T) {
	first := file(t, "a.jsonl", asJSONLines(numbered(0, 2000)...))
	before := open(t, from(first))
	after := open(t, from(file(t, "b.jsonl", asJSONLines(numbered(1000, 4000)...)), first)) // half of the first, again
	held, trained := documentsOf(after.Validation), documentsOf(after.Train)
	if count := len(documentsOf(before.Validation)); count < 20 || count > 60 || len(held)+len(trained) != 5000 {
		t.Errorf("%d of 2000 were held out, then %d beside %d", count, len(held), len(trained))
	}
	if !strings.HasSuffix(textOf(after.Validation), textOf(before.Validation)) || !strings.HasSuffix(textOf(after.Train), textOf(before.Train)) {
		t.Error("documents moved")
	}
	for _, text := range held {
		if slices.Contains(trained, text) {
			t.Errorf("%q is on both sides", text)
		}
	}
}

func TestOneLongTextIsSplitByPosition(t *testing.T) {
	text := strings.Repeat("word ", 2000)
	for _, heldByHash := range []bool{false, true} {
		for (xxhash.Sum64String(text)%heldOutOneIn == 0) != heldByHash {
			text += "."
		}
		total := int64(len(text) + 1)
		for minimum, want := range map[int]int64{0: total / 20, 2000: 2000, 1e6: total / 2} {
			o := from(file(t, "a.txt", text))
			o.MinValidation = minimum
			if c := open(t, o); c.Validation.Len() != want || textOf(c.Train)+textOf(c.Validation) != joined(text) {
				t.Errorf("minimum %d: %d and %d tokens", minimum, c.Train.Len(), c.Validation.Len())
			}
		}
	}
}

// Each document is made of words that occur nowhere else, so a word on both sides is a leak.
func TestSmallCorporaNeverLeak(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.jsonl")
	rapid.Check(t, func(r *rapid.T) {
		var texts, all []string
		for _, kind := range rapid.SliceOfN(rapid.IntRange(0, 8), 1, 12).Draw(r, "documents") {
			var words []string
			for i := range 20 + 10*kind {
				words = append(words, fmt.Sprintf("(%d.%d)", kind, i))
			}
			texts, all = append(texts, strings.Join(words, "")), append(all, words...)
		}
		o := from(writeFile(path, asJSONLines(texts...)))
		o.MinValidation = rapid.IntRange(0, 50).Draw(r, "minimum")
		c := open(t, o)
		trained, held := textOf(c.Train), textOf(c.Validation)
		slices.Sort(all)
		lost := 0
		for _, word := range slices.Compact(all) {
			inTrain, inHeld := strings.Contains(trained, word), strings.Contains(held, word)
			if inTrain && inHeld {
				r.Fatalf("%s is on both sides", word)
			}
			if !inTrain && !inHeld {
				lost++
			}
		}
		if lost > 1 || c.Validation.Len() < int64(max(o.MinValidation, 1)) { // the cut may fall inside one word
			r.Fatalf("%d words were lost, and %d tokens held out", lost, c.Validation.Len())
		}
	})
}

func TestGivenValidation(t *testing.T) {
	root := folder(t, map[string]string{"train.jsonl": asJSONLines("a", "b"), "val.jsonl": asJSONLines("held", "out")})
	o := from(root)
	o.Validation = []string{filepath.Join(root, "val.jsonl")}
	if c := open(t, o); textOf(c.Train) != joined("a", "b") || textOf(c.Validation) != joined("held", "out") {
		t.Errorf("got %q and %q", textOf(c.Train), textOf(c.Validation))
	}
	o.Sources, o.MaxTokens = o.Validation, 5 // to overfit on purpose
	if c := open(t, o); textOf(c.Train) != joined("held") || textOf(c.Validation) != joined("held", "out") {
		t.Errorf("got %q and %q", textOf(c.Train), textOf(c.Validation))
	}
	o.Sources, o.Validation = []string{"-"}, []string{"-"}
	_, err := Open(t.Context(), o)
	wantError(t, err, "standard input cannot be both")
}
