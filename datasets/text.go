package datasets

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// decodeText reads UTF-8, or UTF-16 that starts with a byte-order mark, and gives UTF-8 with no mark and \n for every line end.
func decodeText(r io.Reader) io.Reader {
	return &newlineReader{Reader: transform.NewReader(r, unicode.BOMOverride(transform.Nop))}
}

// newlineReader turns \r\n and a lone \r into \n.
type newlineReader struct {
	io.Reader
	afterReturn bool
}

func (r *newlineReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if !r.afterReturn && bytes.IndexByte(p[:n], '\r') < 0 {
		return n, err
	}
	kept := p[:0]
	for _, b := range p[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !r.afterReturn {
			kept = append(kept, b)
		}
		r.afterReturn = b == '\r'
	}
	return len(kept), err
}

var errTooLong = errors.New("too long")

// chunker divides a stream into chunks of about batchSize, each ending where cut allows.
type chunker struct {
	source io.Reader
	cut    func([]byte) int // the last offset at which a chunk may end; 0 for none
	rest   []byte
	line   int // how many line ends have gone before
	ended  bool
}

// next reads the next chunk into buffer, and returns it with the number of its first line.
func (c *chunker) next(buffer []byte) (chunk []byte, line int, err error) {
	chunk, line = buffer[:0], c.line+1
	chunk = append(chunk, c.rest...)
	for size := len(chunk) + batchSize; ; size *= 2 {
		if len(chunk) > MaxDocument {
			return chunk, line, errTooLong
		}
		size = min(size, MaxDocument+1)
		chunk = slices.Grow(chunk, size-len(chunk))
		n, ended, err := fill(c.source, chunk[len(chunk):size])
		if err != nil {
			return nil, line, err
		}
		if chunk, c.ended = chunk[:len(chunk)+n], ended; ended {
			return chunk, line, nil
		}
		if end := c.cut(chunk); end > 0 {
			c.rest = append(c.rest[:0], chunk[end:]...)
			c.line += bytes.Count(chunk[:end], []byte("\n"))
			return chunk[:end], line, nil
		}
	}
}

// readText sends a text file as one document, in parts. Blank lines at its start and end are dropped.
func (r *reader) readText(text io.Reader) error {
	chunks := chunker{source: text, cut: r.Tokenizer.Cut}
	hash := xxhash.New()
	for first := true; !chunks.ended; first = false {
		err := r.emit(func(b *batch) error {
			chunk, line, err := chunks.next(b.text)
			if bad := checkText(chunk, line); bad != nil && (err == nil || errors.Is(bad, errBinary)) {
				return bad
			}
			if errors.Is(err, errTooLong) {
				return fmt.Errorf("line %d: more than %d MiB without a space or line break between words; divide the file", line, MaxDocument>>20)
			}
			if err != nil {
				return err
			}
			// A chunk ends right after a word, so blank lines at either end lie within one chunk.
			if first {
				if chunk = trimBlankLinesBefore(chunk); len(chunk) == 0 {
					return nil
				}
			}
			if chunks.ended {
				chunk = trimBlankLinesAfter(chunk)
			}
			_, _ = hash.Write(chunk) // it cannot fail
			b.text, b.passages = chunk, append(b.passages, passage{end: len(chunk), last: chunks.ended, hash: hash.Sum64()})
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const blank = " \t\n"

func trimBlankLinesBefore(text []byte) []byte {
	lead := len(text) - len(bytes.TrimLeft(text, blank))
	if lead == len(text) {
		return nil
	}
	return slices.Delete(text, 0, bytes.LastIndexByte(text[:lead], '\n')+1)
}

// trimBlankLinesAfter keeps the end of the last line that has text.
func trimBlankLinesAfter(text []byte) []byte {
	end := len(bytes.TrimRight(text, blank))
	if newline := bytes.IndexByte(text[end:], '\n'); newline >= 0 {
		return text[:end+newline+1]
	}
	return text
}

var errBinary = errors.New("a zero byte, so the file is binary, or UTF-16 without a byte-order mark: leave it out, or save it as UTF-8")

// checkText refuses what is not UTF-8 text, naming the line. line is the number of the first.
func checkText(text []byte, line int) error {
	lineOf := func(at int) int { return line + bytes.Count(text[:at], []byte("\n")) }
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return fmt.Errorf("line %d: %w", lineOf(at), errBinary)
	}
	if utf8.Valid(text) {
		return nil
	}
	for at := 0; ; {
		r, size := utf8.DecodeRune(text[at:])
		if r == utf8.RuneError && size == 1 {
			return fmt.Errorf("line %d: the byte 0x%02x is not UTF-8: save the file as UTF-8, or leave it out if it is binary", lineOf(at), text[at])
		}
		at += size
	}
}
