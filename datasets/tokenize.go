package datasets

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// Counts says how much data there is. Tokens include end-of-text.
type Counts struct {
	Documents int64 `json:"documents"`
	Tokens    int64 `json:"tokens"`
}

// tokenize writes the ids of inputs to tokens, and an entry for each document to index.
func tokenize(ctx context.Context, inputs []input, o Options, tokens, index io.Writer) (Counts, error) {
	var counts Counts
	var open document // the one that the next passage continues
	var entries []byte
	width := tokenWidth(o.Tokenizer)
	consume := func(b *batch) error {
		before, enough := counts.Tokens, false
		entries = entries[:0]
		for _, p := range b.passages {
			length := int64(p.tokens)
			if enough = o.MaxTokens > 0 && counts.Tokens+length >= o.MaxTokens; enough {
				length = o.MaxTokens - counts.Tokens
			}
			counts.Tokens += length
			open.length, open.hash = open.length+length, p.hash
			if (p.last || enough) && open.length > 0 {
				entries, open = open.appendEntry(entries), document{}
				counts.Documents++
			}
			if enough {
				break
			}
		}
		if _, err := tokens.Write(b.tokens[:int(counts.Tokens-before)*width]); err != nil {
			return err
		}
		if _, err := index.Write(entries); err != nil || !enough {
			return err
		}
		return errEnough
	}
	err := pipeline(ctx, inputs, o, "tokenizing", func() func(*batch) { return newTokenWorker(o.Tokenizer) }, consume)
	if err == nil && counts.Tokens == 0 {
		err = noText(inputs)
	}
	return counts, err
}

func noText(inputs []input) error {
	var names []string
	for _, in := range inputs[:min(len(inputs), 3)] {
		names = append(names, in.label())
	}
	if len(inputs) > len(names) {
		names = append(names, "…")
	}
	return fmt.Errorf("there is no text in %s", strings.Join(names, ", "))
}

// newTokenWorker returns a function that fills in a batch's tokens, and their number for each passage.
func newTokenWorker(t *tokenizer.Tokenizer) func(*batch) {
	encoder, width := t.NewEncoder(), tokenWidth(t)
	endOfText, hasEndOfText := t.EndOfText()
	var encoded []int32
	return func(b *batch) {
		start := 0
		for i, p := range b.passages {
			var ids []int32
			if len(b.text) == 0 {
				ids = b.ids[start:p.end]
			} else {
				if encoded = encoder.Append(encoded[:0], b.text[start:p.end]); p.last && hasEndOfText {
					encoded = append(encoded, endOfText)
				}
				ids = encoded
			}
			b.tokens, b.passages[i].tokens, start = appendTokens(b.tokens, ids, width), len(ids), p.end
		}
	}
}

// tokenWidth returns the bytes that an id of t takes when stored.
func tokenWidth(t *tokenizer.Tokenizer) int {
	if t.Size() <= 1<<16 {
		return 2
	}
	return 4
}

func appendTokens(data []byte, ids []int32, width int) []byte {
	data = slices.Grow(data, width*len(ids))
	if width == 4 {
		for _, id := range ids {
			data = binary.LittleEndian.AppendUint32(data, uint32(id))
		}
		return data
	}
	for ; len(ids) >= 4; ids = ids[4:] {
		data = binary.LittleEndian.AppendUint64(data, uint64(ids[0])|uint64(ids[1])<<16|uint64(ids[2])<<32|uint64(ids[3])<<48)
	}
	for _, id := range ids {
		data = binary.LittleEndian.AppendUint16(data, uint16(id))
	}
	return data
}

// loadTokens fills ids from the start of data.
func loadTokens(ids []int32, data []byte, width int) {
	if width == 4 {
		for i := range ids {
			ids[i] = int32(binary.LittleEndian.Uint32(data[4*i:]))
		}
		return
	}
	for i := range ids {
		ids[i] = int32(binary.LittleEndian.Uint16(data[2*i:]))
	}
}
