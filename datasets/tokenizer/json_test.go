package tokenizer

import (
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

type object = map[string]any

// edited returns small.json after a change to the whole file or to its model.
func edited(change func(file, model object)) []byte {
	var file object
	must(0, json.Unmarshal(must(os.ReadFile("testdata/small.json")), &file))
	change(file, file["model"].(object))
	return must(json.MarshalIndent(file, "", "\t"))
}

func TestFingerprintIgnoresOnlyFormatting(t *testing.T) {
	want := small().Fingerprint()
	reordered := edited(func(_, _ object) {})
	for name, data := range map[string][]byte{
		"reordered": reordered,
		"saved":     small().JSON(),
		"BOM, CRLF": []byte("\ufeff" + strings.ReplaceAll(string(reordered), "\n", "\r\n")),
		"UTF-16":    must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(reordered)),
		"older spellings": edited(func(_, model object) {
			for i, pair := range model["merges"].([]any) {
				model["merges"].([]any)[i] = pair.([]any)[0].(string) + " " + pair.([]any)[1].(string)
			}
			model["continuing_subword_prefix"] = ""
			delete(model, "type")
		}),
	} {
		if must(Parse(data)).Fingerprint() != want {
			t.Errorf("%s: the fingerprint changed", name)
		}
	}
	for name, change := range map[string]func(file, model object){
		"merge order":  func(_, model object) { slices.Reverse(model["merges"].([]any)[:2]) },
		"ids":          func(_, model object) { v := model["vocab"].(object); v["a"], v["b"] = v["b"], v["a"] },
		"fuse_unk":     func(_, model object) { model["fuse_unk"] = true },
		"added tokens": func(file, _ object) { file["added_tokens"].([]any)[2].(object)["special"] = true },
	} {
		if must(Parse(edited(change))).Fingerprint() == want {
			t.Errorf("%s: the fingerprint stayed", name)
		}
	}
}

func TestUnknownBytes(t *testing.T) {
	fused := must(Parse(edited(func(_, model object) { model["fuse_unk"] = true })))
	if apart, together := small().Decode(small().Encode("a~~!~")), fused.Decode(fused.Encode("a~~!~")); apart != "a[UNK][UNK]![UNK]" || together != "a[UNK]![UNK]" {
		t.Errorf("got %q, and with fuse_unk %q", apart, together)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	for want, change := range map[string]func(file, model object){
		"the model WordPiece":               func(_, model object) { model["type"] = "WordPiece" },
		"the model Unigram":                 func(_, model object) { model["type"], model["vocab"] = "Unigram", [][]any{{"a", -1.5}} },
		"version 2.0":                       func(file, _ object) { file["version"] = "2.0" },
		"the normalizer NFC":                func(file, _ object) { file["normalizer"] = object{"type": "NFC"} },
		"no pre_tokenizer":                  func(file, _ object) { file["pre_tokenizer"] = nil },
		"the pre_tokenizer Sequence":        func(file, _ object) { file["pre_tokenizer"] = object{"type": "Sequence"} },
		"post_processor TemplateProcessing": func(file, _ object) { file["post_processor"] = object{"type": "TemplateProcessing"} },
		"the decoder Metaspace":             func(file, _ object) { file["decoder"] = object{"type": "Metaspace"} },
		"add_prefix_space":                  func(file, _ object) { file["pre_tokenizer"].(object)["add_prefix_space"] = true },
		"use_regex":                         func(file, _ object) { file["pre_tokenizer"].(object)["use_regex"] = false },
		"truncation":                        func(file, _ object) { file["truncation"] = object{"max_length": 8} },
		"padding":                           func(file, _ object) { file["padding"] = object{"pad_id": 0} },
		"lstrip":                            func(file, _ object) { file["added_tokens"].([]any)[2].(object)["lstrip"] = true },
		"its place in the vocabulary":       func(file, _ object) { file["added_tokens"].([]any)[2].(object)["id"] = 9999 },
		"dropout":                           func(_, model object) { model["dropout"] = 0.1 },
		"byte_fallback":                     func(_, model object) { model["byte_fallback"] = true },
		"ignore_merges":                     func(_, model object) { model["ignore_merges"] = true },
		"continuing_subword_prefix":         func(_, model object) { model["continuing_subword_prefix"] = "##" },
		"end_of_word_suffix":                func(_, model object) { model["end_of_word_suffix"] = "</w>" },
		"lacks the byte 0x7e":               func(_, model object) { model["unk_token"] = nil },
		`unk_token "?!"`:                    func(_, model object) { model["unk_token"] = "?!" },
		"each used once":                    func(_, model object) { model["vocab"].(object)["a"] = 0 },
		"byte-level alphabet":               func(_, model object) { model["vocab"].(object)["▁a"] = 599 },
		`merge 1, of "q" and "z"`:           func(_, model object) { model["merges"] = []string{"q z"} },
		"not a tokenizer.json":              func(_, model object) { model["merges"] = 3 },
	} {
		if _, err := Parse(edited(change)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(`{"added_tokens":[{"id":4,"content":"a b"},{"id":0,"content":"<?>","special":true}],"pre_tokenizer":{"type":"ByteLevel"},
		"model":{"unk_token":"<?>","fuse_unk":true,"vocab":{"<?>":0,"a":1,"Ġ":2,"Ġa":3},"merges":["Ġ a",["Ġ","a"]]}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := Parse(data)
		if err != nil {
			return
		}
		const text = "a b a aa<?>é"
		saved, err := Parse(parsed.JSON())
		if err != nil || saved.Fingerprint() != parsed.Fingerprint() || !slices.Equal(saved.Encode(text), parsed.Encode(text)) {
			t.Fatalf("saving changed the tokenizer: %v", err)
		}
	})
}

func BenchmarkParseGPT2(b *testing.B) {
	data := optional(b, "tokenizers/gpt2.json").JSON()
	for b.Loop() {
		must(Parse(data))
	}
}
