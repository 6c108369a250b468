package tokenizer

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	"github.com/slmlab/slmlab/datasets/internal/hubtest"
	"github.com/slmlab/slmlab/datasets/opticks"
)

func TestMain(m *testing.M) {
	must(0, flag.Set("rapid.seed", "1"))
	os.Exit(m.Run())
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

// small has added tokens, an unknown token and two missing bytes.
func small() *Tokenizer { return must(readFile("testdata/small.json")) }

// learned has every byte.
var learned = sync.OnceValue(func() *Tokenizer { return learn(opticks.Text, 2000) })

// optional returns a tokenizer that is not part of the repository, or skips the test.
func optional(t testing.TB, path string) *Tokenizer {
	path = "../../../shared/" + path
	if _, err := os.Stat(path); err != nil {
		t.Skip(err)
	}
	return must(readFile(path))
}

// awkward draws text that is dense in the cases of the splitting rule, with some bytes that are not UTF-8.
var awkward = rapid.Custom(func(t *rapid.T) string {
	plain := rapid.SampledFrom([]string{" ", " ", "  ", "\n", "\t", "the", " of the", " Refraction", "e", "1", "23", ".", "!", "\x00", "\x1c"})
	rare := rapid.SampledFrom([]string{"'", "'s", "'ll", "'r", "é", "é !", "\u00a0", "\u3000", "²", "~", "<tag>", "\xff", "\xe6\x9d", endOfText})
	parts := rapid.SliceOfN(rapid.OneOf(plain, plain, plain, plain, plain, rare, rapid.StringN(0, 3, -1)), 0, 200).Draw(t, "parts")
	return strings.Repeat(strings.Join(parts, ""), rapid.IntRange(1, 12).Draw(t, "copies"))
})

func checkCases(t *testing.T, path, name string, tokenizer *Tokenizer) {
	var cases []map[string]json.RawMessage
	if must(0, json.Unmarshal(must(os.ReadFile(path)), &cases)); len(cases) == 0 {
		t.Fatal("no cases")
	}
	for _, c := range cases {
		var text string
		var want []int32
		must(0, json.Unmarshal(c["text"], &text))
		must(0, json.Unmarshal(c[name], &want))
		if got := tokenizer.Encode(text); !slices.Equal(got, want) {
			t.Errorf("%q: got %v, want %v", text, got, want)
		}
	}
}

func TestIDsAreHuggingFaces(t *testing.T) {
	checkCases(t, "testdata/expected.json", "small", small())
	checkCases(t, "testdata/expected.json", "small", must(Parse(small().JSON())))
	for _, name := range []string{"gpt2", "gpt2-16k", "neonbench-tok6"} {
		t.Run(name, func(t *testing.T) {
			checkCases(t, "testdata/cases.json", name, optional(t, "tokenizers/"+name+".json"))
		})
	}
}

// encodeSlowly is BPE by its definition, for a tokenizer with every byte and no added tokens.
func encodeSlowly(t *Tokenizer, text []byte) (ids []int32) {
	ranks := map[[2]int32]int{}
	for rank, m := range t.merges {
		ranks[[2]int32{m.left, m.right}] = rank
	}
	for _, piece := range splitByPattern(text) {
		symbols := t.appendBytes(nil, []byte(piece))
		for {
			at, best := -1, len(t.merges)
			for i := range len(symbols) - 1 {
				if rank, ok := ranks[[2]int32(symbols[i:])]; ok && rank < best {
					at, best = i, rank
				}
			}
			if at < 0 {
				break
			}
			symbols = slices.Replace(symbols, at, at+2, t.merges[best].result)
		}
		ids = append(ids, symbols...)
	}
	return ids
}

func checkEncoding(t rapid.TB, text string) {
	ids := learned().Encode(text)
	if want := encodeSlowly(learned(), []byte(text)); !slices.Equal(ids, want) {
		t.Fatalf("%q: got %v, want %v", text, ids, want)
	}
	if got := learned().Decode(ids); got != text {
		t.Fatalf("%q came back as %q", text, got)
	}
}

func TestEncodingFollowsTheDefinition(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkEncoding(t, awkward.Draw(t, "text")) })
	rapid.Check(t, func(t *rapid.T) {
		checkEncoding(t, rapid.StringOfN(rapid.RuneFrom([]rune("etheri")), 0, 300, -1).Draw(t, "word"))
	})
	checkEncoding(t, opticks.Text[:50_000])
	for length := range 2 * window { // every size of key, and both ways of merging
		checkEncoding(t, strings.Repeat(strings.Repeat("here", 32)[:length]+" "+strings.Repeat("\x00", length)+"\n", 3))
	}
}

func FuzzEncode(f *testing.F) {
	f.Add(opticks.Text[3000:3200])
	f.Add("it's  \u00a0 'll\n\n東京\xff")
	f.Fuzz(func(t *testing.T, text string) { checkEncoding(t, text[:min(len(text), 3000)]) })
}

func TestFullMemoryIsClearedSafely(t *testing.T) {
	random, encoder := rand.New(rand.NewPCG(1, 2)), learned().NewEncoder()
	var text []byte
	for range 3 * maxLong {
		for range 10 + random.IntN(12) {
			text = append(text, byte('a'+random.IntN(26)))
		}
		text = append(text, ' ')
	}
	text = append(text, text...)
	ids := encoder.Append(nil, text)
	if len(ids) < 3*maxSpill || len(encoder.spill) > maxSpill+2*window || len(encoder.long) > maxLong {
		t.Errorf("after %d ids it holds %d, and %d long pieces", len(ids), len(encoder.spill), len(encoder.long))
	}
	if !bytes.Equal(learned().AppendDecoded(nil, ids), text) {
		t.Error("the text did not come back")
	}
}

func TestDecodingRestoresAnyBytes(t *testing.T) {
	check := func(t *testing.T, tokenizer *Tokenizer) {
		data := make([]byte, 200_000)
		must(rand.NewChaCha8([32]byte{}).Read(data))
		for _, text := range []string{string(data), strings.Repeat("the", 100_000), ""} {
			if tokenizer.Decode(tokenizer.Encode(text)) != text {
				t.Errorf("%.20q… did not come back", text)
			}
		}
	}
	check(t, learned())
	check(t, must(Load(t.Context(), Bytes)))
	t.Run("gpt2", func(t *testing.T) { check(t, optional(t, "tokenizers/gpt2.json")) })
	if got := learned().Decode([]int32{-1, 0, int32(learned().Size())}); got != "!" {
		t.Errorf("ids outside the vocabulary gave %q", got)
	}
}

func TestCutKeepsTheIDs(t *testing.T) {
	for _, tokenizer := range []*Tokenizer{learned(), small()} {
		cuts := 0
		rapid.Check(t, func(t *rapid.T) {
			text := awkward.Draw(t, "text")
			at := tokenizer.Cut([]byte(text[:rapid.IntRange(0, len(text)).Draw(t, "seen")]))
			if cuts += min(at, 1); !slices.Equal(append(tokenizer.Encode(text[:at]), tokenizer.Encode(text[at:])...), tokenizer.Encode(text)) {
				t.Fatalf("cut at %d", at)
			}
		})
		if cuts == 0 {
			t.Error("nothing was cut")
		}
	}
	if at := small().Cut([]byte("a café !")); at != 1 {
		t.Errorf("cut at %d, inside an added token", at)
	}
}

func TestConcurrentEncoding(t *testing.T) {
	text := opticks.Text[:20_000]
	want := encodeSlowly(learned(), []byte(text))
	var all sync.WaitGroup
	for range 4 {
		all.Go(func() {
			if !slices.Equal(learned().Encode(text), want) {
				t.Error("the ids differ")
			}
		})
	}
	all.Wait()
}

func TestBytes(t *testing.T) {
	tokenizer := must(Load(t.Context(), Bytes))
	end, _ := tokenizer.EndOfText()
	if got := tokenizer.Encode("!~\xa1\xff\x00 \xad"); !slices.Equal(got, []int32{0, 93, 94, 187, 188, 220, 255}) || end != 256 || tokenizer.Size() != 257 {
		t.Errorf("got %v, end-of-text %d of %d", got, end, tokenizer.Size())
	}
	if tokenizer.Fingerprint() != optional(t, "reference/neon213/tokenizer.json").Fingerprint() {
		t.Error("it differs from the reference model's")
	}
}

func TestGPT2ComesFromTheHubOnce(t *testing.T) {
	tokens, merges := byteTokens(), []merge(nil)
	for i := range int32(20_000) {
		tokens, merges = append(tokens, tokens[i/256]+tokens[i%256]), append(merges, merge{i / 256, i % 256, 256 + i})
	}
	whole := withEndOfText(tokens, merges)
	server := hubtest.Start(t, "openai-community/gpt2", map[string][]byte{"tokenizer.json": whole.JSON(), "config.json": []byte("{}")})
	if got := must(Load(t.Context(), GPT2)); got.Fingerprint() != whole.Fingerprint() {
		t.Error("gpt2 is not the hub's file")
	}
	server.API.Close()
	subset := must(Load(t.Context(), GPT2Subset))
	if end, _ := subset.EndOfText(); subset.Size() != 16384 || end != 16383 || len(subset.merges) != 16383-256 || subset.tokens[16382] != tokens[16382] {
		t.Errorf("the subset has %d tokens, %d merges and end-of-text %d", subset.Size(), len(subset.merges), end)
	}
	if optional(t, "tokenizers/gpt2.json").prefix(16383).Fingerprint() != optional(t, "tokenizers/gpt2-16k.json").Fingerprint() {
		t.Error("the real subset differs from the reference")
	}
}

func TestLoadNamesTheChoices(t *testing.T) {
	if _, err := Load(t.Context(), "gpt3"); err == nil || !strings.Contains(err.Error(), "gpt2-16k") {
		t.Errorf("got %v", err)
	}
}

// BenchmarkUnbroken shows that time grows about linearly with the length of a word.
func BenchmarkUnbroken(b *testing.B) {
	tokenizer := learned()
	letters := strings.Join(strings.FieldsFunc(opticks.Text, func(r rune) bool { return classify(r) != letter }), "")
	for _, size := range []int{1e4, 1e5, 1e6, 1e7} {
		text := strings.Repeat(letters, size/len(letters)+1)[:size]
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			b.SetBytes(int64(size))
			for b.Loop() {
				tokenizer.Encode(text)
			}
		})
	}
}

func BenchmarkEncode(b *testing.B) {
	tokenizer := learned()
	b.SetBytes(int64(len(opticks.Text)))
	for b.Loop() {
		tokenizer.Encode(opticks.Text)
	}
}
