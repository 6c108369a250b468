package datasets

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// An llm.c shard starts with 256 int32s: a magic number, a version and the number of tokens.
const llmcHeaderSize = 1024

var llmcKinds = map[uint32]struct {
	version uint32
	width   int
}{20240520: {1, 2}, 20240801: {7, 4}}

// readTokenHeader returns the bytes for each id, and how many ids the file declares: -1 if it has no header.
func readTokenHeader(file *bufio.Reader, t *tokenizer.Tokenizer) (width int, declared int64, err error) {
	header, err := file.Peek(llmcHeaderSize)
	if err != nil && err != io.EOF {
		return 0, 0, err
	}
	if len(header) >= 4 {
		if kind, ok := llmcKinds[binary.LittleEndian.Uint32(header)]; ok {
			if len(header) < llmcHeaderSize {
				return 0, 0, damaged("llm.c", errors.New("the header is incomplete"))
			}
			if version := binary.LittleEndian.Uint32(header[4:]); version != kind.version {
				return 0, 0, fmt.Errorf("an llm.c shard of version %d; only version %d is known", version, kind.version)
			}
			declared = int64(binary.LittleEndian.Uint32(header[8:]))
			_, err = file.Discard(llmcHeaderSize)
			return kind.width, declared, err
		}
	}
	if tokenWidth(t) != 2 {
		return 0, 0, fmt.Errorf("a token file without a header has 16-bit ids, too few for a tokenizer of %d tokens: %s", t.Size(), nameTokenizer)
	}
	return 2, -1, nil
}

const nameTokenizer = "give the tokenizer that made the file"

// readTokens sends the ids of a token file as they are. Each end-of-text ends a document.
func (r *reader) readTokens(file *bufio.Reader) error {
	width, declared, err := readTokenHeader(file, r.Tokenizer)
	if err != nil {
		return err
	}
	endOfText, _ := r.Tokenizer.EndOfText()
	raw, hash := make([]byte, batchSize), xxhash.New()
	var text []byte
	var count int64
	for ended := false; !ended; {
		var n int
		if n, ended, err = fill(file, raw); err != nil {
			return err
		}
		if n%width != 0 {
			return fmt.Errorf("the file ends inside a %d-bit id: it is cut short, or is not a token file", 8*width)
		}
		if err := r.emit(func(b *batch) error {
			b.ids = slices.Grow(b.ids, n/width)[:n/width]
			loadTokens(b.ids, raw, width)
			if err := checkTokens(b.ids, count, r.Tokenizer); err != nil {
				return err
			}
			for start := 0; start < len(b.ids) || (ended && len(b.passages) == 0); {
				p := passage{end: len(b.ids), last: ended}
				content := b.ids[start:]
				if at := slices.Index(content, endOfText); at >= 0 {
					content, p.end, p.last = content[:at], start+at+1, true
				}
				// Hashing the text puts a document on the same side of the split in every form and with every tokenizer.
				text = r.Tokenizer.AppendDecoded(text[:0], content)
				_, _ = hash.Write(text) // it cannot fail
				if p.hash = hash.Sum64(); p.last {
					hash.Reset()
				}
				b.passages, start = append(b.passages, p), p.end
			}
			return nil
		}); err != nil {
			return err
		}
		count += int64(n / width)
	}
	if declared >= 0 && count != declared {
		return damaged("llm.c", fmt.Errorf("%d tokens where the header declares %d", count, declared))
	}
	return nil
}

// checkTokens refuses ids that t cannot have made. before is how many came earlier in the file.
func checkTokens(ids []int32, before int64, t *tokenizer.Tokenizer) error {
	if at := slices.IndexFunc(ids, func(id int32) bool { return uint32(id) >= uint32(t.Size()) }); at >= 0 {
		return fmt.Errorf("token %d has id %d, beyond the vocabulary of %d: %s", before+int64(at)+1, uint32(ids[at]), t.Size(), nameTokenizer)
	}
	if before == 0 && looksForeign(ids[:min(len(ids), 8192)], t) {
		return errors.New("the ids come from another tokenizer, since their text encodes to different ones: " + nameTokenizer)
	}
	return nil
}

// looksForeign tells whether ids are text in another vocabulary, which a token file does not record. A tokenizer's own ids
// come back when their text is encoded again, and some foreign ones do not. Only a sample distributed like language is judged:
// many different ids, some of them frequent. Ids made up for a synthetic task thus pass.
func looksForeign(ids []int32, t *tokenizer.Tokenizer) bool {
	counts, commonest := map[int32]int{}, 0
	for _, id := range ids {
		counts[id]++
		commonest = max(commonest, counts[id])
	}
	if len(counts) <= 256 || commonest < max(len(ids)/100, 20) {
		return false
	}
	start := 0
	for end := range len(ids) + 1 {
		if end < len(ids) && !t.IsSpecial(ids[end]) { // special tokens never come back, so the text is taken between them
			continue
		}
		for _, id := range t.Encode(t.Decode(ids[start:end])) {
			counts[id]--
		}
		start = end + 1
	}
	lost := 0
	for id, count := range counts {
		if count > 0 && !t.IsSpecial(id) {
			lost += count
		}
	}
	return lost > len(ids)/60 // English in another vocabulary loses 3% or more
}
