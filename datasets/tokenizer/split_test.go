package tokenizer

import (
	"regexp"
	"slices"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// pattern is GPT-2's, over one stand-in byte for each character. Go's regexp has no lookahead, so the last choice but one
// matches a character too many.
var pattern = regexp.MustCompile(`^(?:'s|'t|'re|'ve|'m|'ll|'d| ?[a-zA-Z]+| ?[0-9]+| ?[^\sa-zA-Z0-9]+|(\s+)\s\S|\s+)`)

func splitByPattern(text []byte) (pieces []string) {
	var standIns []byte
	offsets := []int{0}
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		standIn := "!x0\t"[classify(r)]
		if r >= ' ' && r < utf8.RuneSelf {
			standIn = byte(r)
		}
		at += size
		standIns, offsets = append(standIns, standIn), append(offsets, at)
	}
	for at := 0; at < len(standIns); {
		match := pattern.FindSubmatchIndex(standIns[at:])
		length := match[1]
		if match[3] > 0 {
			length = match[3]
		}
		pieces, at = append(pieces, string(text[offsets[at]:offsets[at+length]])), at+length
	}
	return pieces
}

func TestSplittingFollowsThePattern(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := []byte(awkward.Draw(t, "text"))
		var got []string
		var ends [runBytes + 2*window]int
		for rest := text; len(rest) > 0; {
			start := 0
			for _, end := range ends[:splitRun(&ends, rest)] {
				got, start = append(got, string(rest[start:end])), end
			}
			rest = rest[start:]
		}
		if want := splitByPattern(text); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

// A newer Go may know more letters, which would change ids silently.
func TestClassesAreThoseOfUnicode16(t *testing.T) {
	var counts [4]int
	for r := range rune(unicode.MaxRune + 1) {
		counts[classify(r)]++
	}
	if want := [3]int{141_028, 1_911, 25}; [3]int(counts[letter:]) != want {
		t.Errorf("%v letters, numbers and spaces with Unicode %s; want %v: extend newInUnicode17", counts[letter:], unicode.Version, want)
	}
}
