package datasets

import (
	"bytes"
	"encoding/binary"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"math/bits"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cespare/xxhash/v2"
)

// startsLikeJSON tells JSON Lines from text where there is no file name to go by.
func startsLikeJSON(start []byte) bool {
	rest, isObject := bytes.CutPrefix(bytes.TrimLeft(start, blank), []byte("{"))
	return isObject && bytes.HasPrefix(bytes.TrimLeft(rest, blank), []byte(`"`))
}

// readJSONLines sends whole lines, and leaves parsing them to the workers.
func (r *reader) readJSONLines(text io.Reader) error {
	chunks := chunker{source: text, cut: func(chunk []byte) int { return bytes.LastIndexByte(chunk, '\n') + 1 }}
	for !chunks.ended {
		err := r.emit(func(b *batch) error {
			lines, line, err := chunks.next(b.lines)
			if errors.Is(err, errTooLong) {
				return fmt.Errorf("line %d: longer than %d MiB, the limit for one line; write one document on each line", line, MaxDocument>>20)
			}
			b.lines, b.firstLine = lines, line
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// lineParser finds one field in each JSON object.
type lineParser struct {
	field    string
	key      []byte // the field's name as JSON usually spells it
	skeleton []byte
	source   bytes.Buffer
	decoder  jsontext.Decoder
}

func newLineParser(field string) *lineParser {
	return &lineParser{field: field, key: []byte(`"` + field + `"`)}
}

// parse turns b.lines into passages. It skips blank lines, and texts that are null or empty.
func (p *lineParser) parse(b *batch) error {
	number := b.firstLine - 1
	for line := range bytes.Lines(b.lines) {
		number++
		// Files joined with cat keep their byte-order marks.
		if line = bytes.Trim(bytes.TrimPrefix(line, []byte("\ufeff")), blank); len(line) == 0 {
			continue
		}
		text, ok := p.appendQuickly(b.text, line)
		if !ok {
			err := checkText(line, number)
			if err != nil {
				return fmt.Errorf("%s: %w", b.name, err)
			}
			if text, err = p.appendText(b.text, line); err != nil {
				return fmt.Errorf("%s: line %d: %w", b.name, number, err)
			}
		}
		b.addDocument(text)
	}
	return nil
}

// addDocument takes b.text with one more document appended, unless that is empty.
func (b *batch) addDocument(text []byte) {
	if len(text) > len(b.text) {
		b.passages = append(b.passages, passage{end: len(text), last: true, hash: xxhash.Sum64(text[len(b.text):])})
		b.text = text
	}
}

// appendText appends the field's string to text.
func (p *lineParser) appendText(text, line []byte) ([]byte, error) {
	value, _, err := p.find(line)
	switch {
	case err != nil:
		return nil, err
	case value.Kind() == 'n':
		return text, nil
	case value.Kind() != '"':
		return nil, fmt.Errorf("the field %q is %.40s, not a string: name another with --field", p.field, string(value))
	}
	return jsontext.AppendUnquote(text, value)
}

// find checks that line is one JSON object, and returns the field's value and where that ends. If no name is the field's
// exactly, one that differs only in letter case will do.
func (p *lineParser) find(line []byte) (value jsontext.Value, end int, err error) {
	if line[0] != '{' {
		return nil, 0, fmt.Errorf("%.20q is not a JSON object: %s", line, jsonLinesForm(p.field))
	}
	broken := func(err error) (jsontext.Value, int, error) {
		if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = fmt.Errorf("%w at byte %d", syntax.Err, syntax.ByteOffset+1)
		}
		return nil, 0, fmt.Errorf("broken JSON (%w): %s", err, jsonLinesForm(p.field))
	}
	p.source = *bytes.NewBuffer(line) // which the decoder reads without copying
	p.decoder.Reset(&p.source)
	if _, err := p.decoder.ReadToken(); err != nil {
		return broken(err)
	}
	var names []string
	for exact := false; ; {
		token, err := p.decoder.ReadToken()
		if err != nil {
			return broken(err)
		}
		if token.Kind() == '}' {
			break
		}
		name := token.String()
		member, err := p.decoder.ReadValue()
		if err != nil {
			return broken(err)
		}
		if !exact && strings.EqualFold(name, p.field) {
			end, exact = int(p.decoder.InputOffset()), name == p.field
			value = line[end-len(member) : end]
		} else if value == nil {
			names = append(names, name)
		}
	}
	if rest := line[p.decoder.InputOffset():]; len(rest) > 0 {
		return broken(fmt.Errorf("%.20q follows the object", rest))
	}
	if value == nil {
		return nil, 0, missingField("field", p.field, names)
	}
	return value, end, nil
}

func jsonLinesForm(field string) string {
	return fmt.Sprintf("JSON Lines has one whole object on each line, such as {%q: \"…\"}", field)
}

func missingField(kind, field string, names []string) error {
	return fmt.Errorf("no %s %q, only %q: name the one with the text with --field", kind, field, names[:min(len(names), 50)])
}

// appendQuickly is appendText for the usual line, several times faster: the decoder would go over the long string twice, a byte
// at a time. It unquotes the string that follows the field's name, and has the decoder check the line with that string
// emptied. It returns false if anything is unusual.
func (p *lineParser) appendQuickly(text, line []byte) ([]byte, bool) {
	_, rest, _ := bytes.Cut(line, p.key)
	rest, ok := bytes.CutPrefix(bytes.TrimLeft(rest, ": "), []byte(`"`))
	if !ok {
		return nil, false
	}
	start := len(line) - len(rest)
	if text, rest, ok = appendUnquoted(text, rest); !ok {
		return nil, false
	}
	p.skeleton = append(append(p.skeleton[:0], line[:start]...), rest...)
	value, end, err := p.find(p.skeleton)
	return text, err == nil && end == start+1 && len(value) == len(`""`)
}

var simpleEscapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// appendUnquoted appends the JSON string whose content starts quoted, and returns the rest of quoted from the closing quote on.
func appendUnquoted(text, quoted []byte) (_, rest []byte, ok bool) {
	start := len(text)
	text = slices.Grow(text, len(quoted))
	for {
		plain := plainPrefix(quoted)
		text, quoted = append(text, quoted[:plain]...), quoted[plain:]
		switch {
		case len(quoted) < 2 || quoted[0] < ' ':
			return nil, nil, false
		case quoted[0] == '"':
			return text, quoted, utf8.Valid(text[start:])
		case simpleEscapes[quoted[1]] != 0:
			text, quoted = append(text, simpleEscapes[quoted[1]]), quoted[2:]
		default: // a run of \uXXXX goes to the library whole, so that surrogate pairs stay together
			end := 0
			for end+6 <= len(quoted) && quoted[end] == '\\' && quoted[end+1] == 'u' {
				end += 6
			}
			run := append(append(append(make([]byte, 0, 256), '"'), quoted[:end]...), '"')
			var err error
			if text, err = jsontext.AppendUnquote(text, run); err != nil || end == 0 {
				return nil, nil, false
			}
			quoted = quoted[end:]
		}
	}
}

// plainPrefix returns the offset of the first quote, backslash or control character, looking at eight bytes at once.
func plainPrefix(s []byte) (at int) {
	const ones, signs = 0x0101010101010101, 0x8080808080808080
	for rest := s; len(rest) >= 8; rest, at = rest[8:], at+8 {
		// Subtracting n borrows a sign bit from the first byte below n. Flipping bit 1 brings the quote to just above the controls.
		word := binary.LittleEndian.Uint64(rest)
		if found := (((word ^ 2*ones) - 0x21*ones) | ((word ^ '\\'*ones) - ones)) &^ word & signs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(s) && s[at] != '"' && s[at] != '\\' && s[at] >= ' ' {
		at++
	}
	return at
}
