package datasets

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/datasets/opticks"
)

func headerless(ids ...int32) string { return string(appendTokens(nil, ids, 2)) }

func llmcShard(magic, version, count int32, width int, ids ...int32) string {
	header := make([]int32, 256)
	header[0], header[1], header[2] = magic, version, count
	return string(appendTokens(appendTokens(nil, header, 4), ids, width))
}

func TestTokenFilesAreReadAsTheyAre(t *testing.T) {
	ids := []int32{256, 1, 2, 256, 3}
	for name, content := range map[string]string{
		"plain.bin":    "\x00\x01\x01\x00\x02\x00\x00\x01\x03\x00",
		"plain.bin.gz": gzipped(headerless(ids...)),
		"gpt2.bin":     llmcShard(20240520, 1, 5, 2, ids...),
		"LLAMA.BIN":    llmcShard(20240801, 7, 5, 4, ids...),
	} {
		if got := idsOf(whole(t, from(file(t, name, content)))); !slices.Equal(got, ids) {
			t.Errorf("%s: got %v", name, got)
		}
	}
	exact := slices.Repeat([]int32{7}, batchSize) // it ends where a batch does
	if counts := must(Prepare(t.Context(), from(file(t, "a.bin", headerless(exact...))), t.TempDir())); counts != (Counts{1, batchSize}) {
		t.Errorf("got %v", counts)
	}
}

func TestTokenFileSplitsLikeItsText(t *testing.T) {
	text := from(file(t, "a.jsonl", asJSONLines(numbered(0, 20_000)...)))
	tokens := from(file(t, "a.bin", headerless(idsOf(whole(t, text))...)))
	if open(t, text).Validation.Fingerprint() != open(t, tokens).Validation.Fingerprint() {
		t.Error("other documents were held out")
	}
}

func TestBadTokenFiles(t *testing.T) {
	for content, want := range map[string]string{
		headerless(1, 2, 257):                 "token 3 has id 257, beyond the vocabulary of 257",
		llmcShard(20240801, 7, 1, 4, -1):      "id 4294967295",
		headerless(1, 2) + "\x00":             "ends inside a 16-bit id",
		llmcShard(20240520, 1, 9, 2, 1, 2):    "2 tokens where the header declares 9",
		llmcShard(20240520, 1, 1, 2, 1)[:100]: "header is incomplete",
		llmcShard(20240520, 2, 1, 2, 1):       "version 2",
		"":                                    "no text",
	} {
		wantRefusal(t, from(file(t, "bad.bin", content)), "bad.bin", want)
	}
}

func TestTokenFileOfAnotherVocabularyOfTheSameSize(t *testing.T) {
	another := must(LearnTokenizer(t.Context(), from(file(t, "half.txt", opticks.Text[len(opticks.Text)/2:])), 2000))
	random, synthetic := rand.New(rand.NewPCG(1, 2)), make([]int32, 20_000)
	for i := range synthetic {
		synthetic[i] = random.Int32N(2000)
	}
	with := func(ids []int32) Options {
		return Options{Sources: []string{file(t, "a.bin", headerless(ids...))}, Tokenizer: wordTokenizer()}
	}
	wantRefusal(t, with(another.Encode(opticks.Text)), "another tokenizer")
	wantText(t, with(wordTokenizer().Encode(opticks.Text)), opticks.Text)
	lines := Options{Sources: []string{file(t, "a.jsonl", asJSONLines(strings.Split(opticks.Text, "\n")...))}, Tokenizer: wordTokenizer()}
	short := idsOf(whole(t, lines))
	wantText(t, with(short), wordTokenizer().Decode(short))
	wantText(t, with(synthetic), wordTokenizer().Decode(synthetic))
}
