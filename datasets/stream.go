package datasets

import (
	"fmt"
	"iter"
	"slices"
	"sync"

	"github.com/cespare/xxhash/v2"
)

// Stream is a sequence of tokens: documents, each followed by end-of-text if the tokenizer has one. It is safe for concurrent use.
type Stream struct {
	spans     [][]byte // of stored ids
	starts    []int64  // of each span, in tokens
	length    int64
	width     int
	endOfText int32 // an impossible id if there is none
	owned     parts

	hashOnce    sync.Once
	fingerprint string
}

func (s *Stream) empty() *Stream { return &Stream{width: s.width, endOfText: s.endOfText} }

func (s *Stream) append(span []byte) {
	if len(span) > 0 {
		s.spans, s.starts = append(s.spans, span), append(s.starts, s.length)
		s.length += int64(len(span) / s.width)
	}
}

func (s *Stream) appendRange(source *Stream, from, to int64) {
	for span := range source.between(from, to) {
		s.append(span)
	}
}

// between yields the stored bytes of tokens [from, to).
func (s *Stream) between(from, to int64) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		at, found := slices.BinarySearch(s.starts, from)
		if !found {
			at--
		}
		for width := int64(s.width); from < to; at++ {
			span := s.spans[at][(from-s.starts[at])*width:]
			span = span[:min(int64(len(span)), (to-from)*width)]
			if from += int64(len(span)) / width; !yield(span) {
				return
			}
		}
	}
}

// Len returns the number of tokens, end-of-text included.
func (s *Stream) Len() int64 { return s.length }

// Read fills into with the tokens from at on. Like slicing, it panics if they are not all there.
func (s *Stream) Read(at int64, into []int32) {
	end := at + int64(len(into))
	if at < 0 || end > s.length {
		panic(fmt.Sprintf("datasets: tokens [%d, %d) of a stream of %d", at, end, s.length))
	}
	for span := range s.between(at, end) {
		count := len(span) / s.width
		loadTokens(into[:count], span, s.width)
		into = into[count:]
	}
}

// Fingerprint identifies the tokens themselves, whatever files they came from. The first call reads them all.
func (s *Stream) Fingerprint() string {
	s.hashOnce.Do(func() {
		hash := xxhash.New()
		for _, span := range s.spans {
			_, _ = hash.Write(span) // it cannot fail
		}
		s.fingerprint = checksum(hash)
	})
	return s.fingerprint
}

// Close releases a stream that OpenWhole returned, which must not be read afterwards. A Corpus closes its own streams.
func (s *Stream) Close() error { return s.owned.close() }
