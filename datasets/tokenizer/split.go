package tokenizer

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Before merging, GPT-2 splits text into pieces by the pattern
//
//	's|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+
//
// pieceLength is that pattern written out. pieceStarts is its fast form for plain ASCII.

type class uint8

const (
	other class = iota // also a byte that is not UTF-8
	letter
	number
	whitespace
)

func classify(r rune) class {
	switch {
	case unicode.IsLetter(r):
		return letter
	case unicode.IsNumber(r):
		return number
	case unicode.IsSpace(r):
		return whitespace
	}
	return other
}

var (
	// shortClasses covers the characters of one and two bytes.
	shortClasses [0x800]class
	// byteFlags has one flag in each 16-bit lane: the two bits of the class, "is a space" and "is not plain".
	// Shifting and adding the entries of 16 bytes thus builds 16 bits of four masks at once.
	byteFlags [256]uint64
)

func init() {
	for r := range shortClasses {
		shortClasses[r] = classify(rune(r))
	}
	for b := range byteFlags {
		byteFlags[b] = uint64(shortClasses[b]&1) | uint64(shortClasses[b]>>1)<<16
		if b == ' ' {
			byteFlags[b] |= 1 << 32
		}
		if b == '\'' || b >= utf8.RuneSelf {
			byteFlags[b] |= 1 << 48
		}
	}
}

// firstClass returns the class and the size of the first character of text.
func firstClass(text []byte) (class, int) {
	r, size := utf8.DecodeRune(text)
	if int(r) < len(shortClasses) {
		return shortClasses[r], size
	}
	return classify(r), size
}

// pieceLength returns the length of the first piece of text, which is not empty.
func pieceLength(text []byte) int {
	if text[0] == '\'' && len(text) > 1 {
		switch text[1] {
		case 's', 't', 'm', 'd':
			return 2
		}
		switch string(text[1:min(3, len(text))]) {
		case "re", "ve", "ll":
			return 3
		}
	}
	end := 0
	if text[0] == ' ' && len(text) > 1 { // the space takes the class of what follows
		end = 1
	}
	run, size := firstClass(text[end:])
	last := end
	for end += size; end < len(text); last, end = end, end+size {
		var next class
		if next, size = firstClass(text[end:]); next != run {
			if run == whitespace && last > 0 { // the last of several is left to start the next piece
				return last
			}
			break
		}
	}
	return end
}

// window is how many bytes pieceStarts looks at.
const window = 64

// pieceStarts has a bit set at each later offset of text at which a piece starts, given that one starts at 0.
// It stops short of the first apostrophe or non-ASCII byte, so it may find none.
func pieceStarts(text *[window]byte) uint64 {
	if binary.LittleEndian.Uint32(text[:])&0x80808080 != 0 { // spares other scripts the work
		return 0
	}
	var low, high, space, unusual uint64
	for at := 0; at < window; at += 16 {
		b := (*[16]byte)(text[at:])
		f := &byteFlags
		lanes := f[b[0]] + 2*f[b[1]] + 4*(f[b[2]]+2*f[b[3]]) +
			(f[b[4]]+2*f[b[5]]+4*(f[b[6]]+2*f[b[7]]))<<4 +
			(f[b[8]]+2*f[b[9]]+4*(f[b[10]]+2*f[b[11]]))<<8 +
			(f[b[12]]+2*f[b[13]]+4*(f[b[14]]+2*f[b[15]]))<<12
		low = low>>16 | lanes<<48
		high = high>>16 | lanes>>16<<48
		space = space>>16 | lanes>>32<<48
		unusual = unusual>>16 | lanes>>48<<48
	}
	white := low & high
	changed := (low ^ low<<1) | (high ^ high<<1)
	starts := changed&^(space<<1) | white&^(white>>1)
	// Whether whitespace starts a piece depends on the next byte, so the last plain byte stays undecided.
	decided := uint64(1)<<bits.TrailingZeros64(unusual>>1|unusual|1<<63) - 1
	return starts & decided &^ 1
}

// Cut returns the last offset at which text can be divided so that the two parts, encoded apart, give the ids of the whole
// whatever follows it. It returns 0 if there is none. Long texts are encoded in parts this way, on all cores.
func (t *Tokenizer) Cut(text []byte) int {
	for at := len(text) - 1; at > 0; at-- {
		if text[at] != ' ' && text[at] != '\n' {
			continue
		}
		straddles := func(a addedToken) bool { return strings.Contains(a.Content, string(text[at-1:at+1])) }
		if before, _ := utf8.DecodeLastRune(text[:at]); !unicode.IsSpace(before) && (t.literals == nil || !slices.ContainsFunc(t.added, straddles)) {
			return at
		}
	}
	return 0
}
