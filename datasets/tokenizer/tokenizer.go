// Package tokenizer is byte-level BPE as GPT-2 defined it, with the same ids as Hugging Face's tokenizers library.
//
// It replaces go-huggingface's tokenizer, which omits GPT-2's splitting rule and so gives other ids.
package tokenizer

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"sync"
	"unsafe"
)

// MaxSize is the largest vocabulary, and the most merges, that a tokenizer may have.
const MaxSize = 1<<idBits - 1

// endOfText is GPT-2's name for the token that ends a document, and ours.
const endOfText = "<|endoftext|>"

// none stands for a token that the vocabulary lacks.
const none = -1

// Tokenizer turns text into token ids and back. It is safe for concurrent use.
type Tokenizer struct {
	definition
	byteIDs   [256]int32 // none for a byte that is not in the vocabulary
	endOfText int32
	pairs     pairTable
	joins     [256][256]bool // whether two adjacent bytes can end up in one token
	literals  []*literalSet  // one for each pass over the text that looks for added tokens
	encoders  sync.Pool
}

// definition is all that a tokenizer.json says.
type definition struct {
	tokens      []string // the bytes of each id
	modelSize   int      // ids from here on are added tokens alone
	merges      []merge  // by rank
	added       []addedToken
	unknown     int32
	fuseUnknown bool
}

type merge struct{ left, right, result int32 }

func newTokenizer(d definition) *Tokenizer {
	t := &Tokenizer{definition: d, endOfText: none, literals: literalSets(d.added)}
	for b := range t.byteIDs {
		t.byteIDs[b] = none
	}
	for id, token := range d.tokens[:d.modelSize] {
		if len(token) == 1 && t.byteIDs[token[0]] == none {
			t.byteIDs[token[0]] = int32(id)
		}
	}
	t.pairs = newPairTable(d.merges)
	for _, m := range d.merges {
		left := d.tokens[m.left]
		t.joins[left[len(left)-1]][d.tokens[m.right][0]] = true
	}
	for b, id := range t.byteIDs {
		for neighbour := 0; id == none && neighbour < 256; neighbour++ { // an unknown byte may fuse, merge or vanish
			t.joins[b][neighbour], t.joins[neighbour][b] = true, true
		}
	}
	for _, name := range []string{endOfText, "<|end_of_text|>", "</s>", "<eos>", "[EOS]"} {
		if at := slices.IndexFunc(d.added, func(a addedToken) bool { return a.Special && a.Content == name }); at >= 0 {
			t.endOfText = d.added[at].ID
			break
		}
	}
	t.encoders.New = func() any { return t.NewEncoder() }
	return t
}

// Size returns the number of tokens; ids run from 0 to Size()-1.
func (t *Tokenizer) Size() int { return len(t.tokens) }

// EndOfText returns the token that ends a document, if the vocabulary has one.
func (t *Tokenizer) EndOfText() (int32, bool) { return t.endOfText, t.endOfText != none }

// Encode returns the ids of text, adding nothing. The name of a special token, such as <|endoftext|>, is plain text.
func (t *Tokenizer) Encode(text string) []int32 {
	encoder := t.encoders.Get().(*Encoder)
	defer t.encoders.Put(encoder)
	// Append only reads the text, so it needs no copy.
	return encoder.Append(make([]int32, 0, len(text)/4), unsafe.Slice(unsafe.StringData(text), len(text)))
}

// Decode returns the exact bytes of ids, even where they end inside a UTF-8 character. An id outside the vocabulary has none.
func (t *Tokenizer) Decode(ids []int32) string { return string(t.AppendDecoded(nil, ids)) }

// AppendDecoded appends the bytes of ids to text, as Decode returns them.
func (t *Tokenizer) AppendDecoded(text []byte, ids []int32) []byte {
	for _, id := range ids {
		if uint(id) < uint(len(t.tokens)) {
			text = append(text, t.tokens[id]...)
		}
	}
	return text
}

// Fingerprint identifies the vocabulary, merges and rules, however their file was formatted.
func (t *Tokenizer) Fingerprint() string {
	data := fmt.Appendf(nil, "%d %d %d %t\n", len(t.tokens), len(t.merges), t.unknown, t.fuseUnknown)
	for _, token := range t.tokens {
		data = append(binary.AppendUvarint(data, uint64(len(token))), token...)
	}
	for _, m := range t.merges {
		data = binary.AppendUvarint(binary.AppendUvarint(data, uint64(m.left)), uint64(m.right))
	}
	for _, token := range t.added {
		// Normalized only orders the search for added tokens, which does not run when all are special.
		data = fmt.Appendf(data, "%d %t %t\n", token.ID, token.Special, token.Normalized && t.literals != nil)
	}
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:16])
}

// IsSpecial tells whether id is a special token, such as end-of-text: one that its name in a text does not produce.
func (t *Tokenizer) IsSpecial(id int32) bool {
	return slices.ContainsFunc(t.added, func(a addedToken) bool { return a.ID == id && a.Special })
}
