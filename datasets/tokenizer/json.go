package tokenizer

import (
	"bytes"
	"cmp"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// file is a tokenizer.json.
type file struct {
	Version       string       `json:"version"`
	Truncation    *struct{}    `json:"truncation"`
	Padding       *struct{}    `json:"padding"`
	AddedTokens   []addedToken `json:"added_tokens"`
	Normalizer    *stage       `json:"normalizer"`
	PreTokenizer  *stage       `json:"pre_tokenizer"`
	PostProcessor *stage       `json:"post_processor"`
	Decoder       *stage       `json:"decoder"`
	Model         model        `json:"model"`
}

type stage struct {
	Type           string `json:"type"`
	AddPrefixSpace bool   `json:"add_prefix_space"`
	TrimOffsets    bool   `json:"trim_offsets"`
	UseRegex       *bool  `json:"use_regex"`
}

type model struct {
	Type          string     `json:"type"`
	Dropout       float64    `json:"dropout,omitzero"`
	UnknownToken  *string    `json:"unk_token"`
	SubwordPrefix string     `json:"continuing_subword_prefix,omitzero"`
	WordSuffix    string     `json:"end_of_word_suffix,omitzero"`
	FuseUnknown   bool       `json:"fuse_unk"`
	ByteFallback  bool       `json:"byte_fallback"`
	IgnoreMerges  bool       `json:"ignore_merges"`
	Vocabulary    vocabulary `json:"vocab"`
	Merges        []pair     `json:"merges"`
}

// vocabulary is a JSON object from spellings to ids, kept in the file's order.
type vocabulary []spelledToken

type spelledToken struct {
	spelling string
	id       int64
}

func (v *vocabulary) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '{' { // a Unigram model's, which is refused by name afterwards
		return decoder.SkipValue()
	}
	if _, err := decoder.ReadToken(); err != nil {
		return err
	}
	for {
		name, err := decoder.ReadToken()
		if err != nil || name.Kind() == '}' {
			return err
		}
		spelling := name.String()
		value, err := decoder.ReadValue()
		if err != nil {
			return err
		}
		id, err := strconv.ParseInt(string(value), 10, 32)
		if err != nil {
			return fmt.Errorf("the id of %q is %.20s, not a small whole number", spelling, string(value))
		}
		*v = append(*v, spelledToken{spelling, id})
	}
}

func (v vocabulary) MarshalJSONTo(encoder *jsontext.Encoder) error {
	err := encoder.WriteToken(jsontext.BeginObject)
	for _, token := range v {
		err = cmp.Or(err, encoder.WriteToken(jsontext.String(token.spelling)), encoder.WriteToken(jsontext.Int(token.id)))
	}
	return cmp.Or(err, encoder.WriteToken(jsontext.EndObject))
}

// pair is a merge, spelled ["a", "b"] or, in older files, "a b".
type pair [2]string

func (p *pair) UnmarshalJSONFrom(decoder *jsontext.Decoder) error {
	if decoder.PeekKind() != '"' {
		return json.UnmarshalDecode(decoder, (*[2]string)(p))
	}
	both, err := decoder.ReadToken()
	if err == nil {
		p[0], p[1], _ = strings.Cut(both.String(), " ")
	}
	return err
}

// Parse reads a tokenizer.json. It refuses, by name, any part of the format that would change the ids and is not implemented.
func Parse(data []byte) (*Tokenizer, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, err
	}
	var f file
	// Repeated tokens are found below, faster than the decoder finds them.
	if err := json.Unmarshal(data, &f, jsontext.AllowDuplicateNames(true)); err != nil {
		return nil, fmt.Errorf("not a tokenizer.json: %w", err)
	}
	if feature := f.unsupported(); feature != "" {
		return nil, fmt.Errorf("the tokenizer uses %s, which is not implemented: only GPT-2's kind of byte-level BPE is", feature)
	}
	d, err := f.definition()
	if err != nil {
		return nil, err
	}
	t := newTokenizer(d)
	for b, id := range t.byteIDs {
		// The bytes that UTF-8 never uses are often left out.
		if id == none && t.unknown == none && b != 0xc0 && b != 0xc1 && b < 0xf5 {
			return nil, fmt.Errorf("the vocabulary lacks the byte 0x%02x and has no unk_token, so it would drop text: add one of the two", b)
		}
	}
	return t, nil
}

func (f *file) unsupported() string {
	m := &f.Model
	switch {
	case m.Type != "" && m.Type != "BPE":
		return "the model " + m.Type
	case m.Type == "" && m.Merges == nil:
		return "a model without merges"
	case f.Version != "" && f.Version != "1.0":
		return "version " + f.Version + " of the format"
	case f.Normalizer != nil:
		return "the normalizer " + f.Normalizer.Type
	case f.PreTokenizer == nil:
		return "no pre_tokenizer"
	case f.PreTokenizer.Type != "ByteLevel":
		return "the pre_tokenizer " + f.PreTokenizer.Type
	case f.PostProcessor != nil && f.PostProcessor.Type != "ByteLevel":
		return "the post_processor " + f.PostProcessor.Type
	case f.Decoder != nil && f.Decoder.Type != "ByteLevel":
		return "the decoder " + f.Decoder.Type
	}
	for _, setting := range []struct {
		name string
		used bool
	}{
		{"add_prefix_space", f.PreTokenizer.AddPrefixSpace},
		{"use_regex: false", f.PreTokenizer.UseRegex != nil && !*f.PreTokenizer.UseRegex},
		{"truncation", f.Truncation != nil},
		{"padding", f.Padding != nil},
		{"dropout", m.Dropout != 0},
		{"continuing_subword_prefix", m.SubwordPrefix != ""},
		{"end_of_word_suffix", m.WordSuffix != ""},
		{"byte_fallback", m.ByteFallback},
		{"ignore_merges", m.IgnoreMerges},
	} {
		if setting.used {
			return setting.name
		}
	}
	for _, token := range f.AddedTokens {
		if !token.Special && (token.SingleWord || token.StripLeft || token.StripRight) {
			return fmt.Sprintf("single_word, lstrip or rstrip on the added token %q", token.Content)
		}
	}
	return ""
}

func (f *file) definition() (d definition, err error) {
	m := &f.Model
	if size := max(len(m.Vocabulary)+len(f.AddedTokens), len(m.Merges)); size > MaxSize {
		return d, fmt.Errorf("the tokenizer has %d tokens or merges; the limit is %d", size, MaxSize)
	}
	d = definition{tokens: make([]string, len(m.Vocabulary)), modelSize: len(m.Vocabulary), unknown: none, added: f.AddedTokens}
	ids := make(map[string]int32, len(m.Vocabulary))
	for i, token := range m.Vocabulary {
		if token.id < 0 || token.id >= int64(len(d.tokens)) || d.tokens[token.id] != "" {
			return d, fmt.Errorf("the token %q has id %d: ids must run from 0 to %d, each used once", token.spelling, token.id, len(d.tokens)-1)
		}
		if ids[token.spelling] = int32(token.id); len(ids) != i+1 || token.spelling == "" {
			return d, fmt.Errorf("the token %q is empty or comes twice", token.spelling)
		}
		var ok bool
		if d.tokens[token.id], ok = unspell(token.spelling); !ok {
			isAdded := func(a addedToken) bool { return a.Content == token.spelling }
			if len(token.spelling) == 1 || !slices.ContainsFunc(d.added, isAdded) {
				return d, fmt.Errorf("the token %q is not spelled in the byte-level alphabet", token.spelling)
			}
			d.tokens[token.id] = token.spelling
		}
	}
	d.merges = make([]merge, len(m.Merges))
	for rank, p := range m.Merges {
		left, hasLeft := ids[p[0]]
		right, hasRight := ids[p[1]]
		result, hasResult := ids[p[0]+p[1]]
		if !hasLeft || !hasRight || !hasResult {
			return d, fmt.Errorf("merge %d, of %q and %q, needs a token that the vocabulary lacks", rank+1, p[0], p[1])
		}
		d.merges[rank] = merge{left, right, result}
	}
	if m.UnknownToken != nil {
		id, ok := ids[*m.UnknownToken]
		if !ok {
			return d, fmt.Errorf("the unk_token %q is not in the vocabulary", *m.UnknownToken)
		}
		d.unknown, d.fuseUnknown = id, m.FuseUnknown
	}
	return d, d.placeAdded(ids)
}

// placeAdded gives the added tokens that are not among ids their places after the model's.
func (d *definition) placeAdded(ids map[string]int32) error {
	slices.SortStableFunc(d.added, func(a, b addedToken) int { return cmp.Compare(a.ID, b.ID) })
	for _, token := range d.added {
		if token.Content == "" {
			return errors.New("an added token is empty")
		}
		id, ok := ids[token.Content]
		if !ok {
			id = int32(len(d.tokens))
			ids[token.Content], d.tokens = id, append(d.tokens, token.Content)
		}
		if id != token.ID {
			return fmt.Errorf("the added token %q has id %d, but its place in the vocabulary is %d", token.Content, token.ID, id)
		}
	}
	return nil
}

// JSON returns a tokenizer.json that Parse and Hugging Face's library load.
func (t *Tokenizer) JSON() []byte {
	spellings := make(vocabulary, t.modelSize)
	for id := range spellings {
		spellings[id] = spelledToken{spell(t.tokens[id]), int64(id)}
	}
	for _, token := range t.added {
		if int(token.ID) < t.modelSize {
			spellings[token.ID].spelling = token.Content
		}
	}
	m := model{Type: "BPE", FuseUnknown: t.fuseUnknown, Vocabulary: spellings, Merges: make([]pair, len(t.merges))}
	for rank, merge := range t.merges {
		m.Merges[rank] = pair{spellings[merge.left].spelling, spellings[merge.right].spelling}
	}
	if t.unknown != none {
		m.UnknownToken = &spellings[t.unknown].spelling
	}
	byteLevel := &stage{Type: "ByteLevel", TrimOffsets: true, UseRegex: new(true)}
	var data bytes.Buffer
	if err := json.MarshalWrite(&data, file{Version: "1.0", AddedTokens: t.added, PreTokenizer: byteLevel, Decoder: byteLevel, Model: m},
		jsontext.AllowDuplicateNames(true)); err != nil {
		panic(err) // every string here is valid UTF-8, and nothing else can fail
	}
	return append(data.Bytes(), '\n')
}
