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

// byteFlags has one flag in each 16-bit lane: the two bits of the class, "is a space" and "is unusual".
// Shifting and adding the entries of 16 bytes thus builds 16 bits of four masks at once.
var byteFlags = func() (flags [256]uint64) {
	for b := range flags {
		if b == '\'' || b >= utf8.RuneSelf {
			flags[b] = 1 << 48
		} else {
			flags[b] = uint64(asciiClasses[b]&1) | uint64(asciiClasses[b]>>1)<<16
		}
	}
	flags[' '] |= 1 << 32
	return flags
}()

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

// runBytes is about how much text is split at a time: a few hundred pieces, whose memos stay in the first-level cache.
const runBytes = 1024

// splitRun writes the ends of the pieces that start in the first runBytes of text, and perhaps a few more, and returns how many.
func splitRun(ends *[runBytes + 2*window]int, text []byte) (count int) {
	for at := 0; at < min(len(text), runBytes); at = ends[count-1] {
		var starts uint64
		if len(text)-at >= window {
			starts = pieceStarts((*[window]byte)(text[at:]))
		}
		if starts == 0 {
			ends[count] = at + pieceLength(text[at:])
			count++
			continue
		}
		// Writing 16 at a time, some of them unused, makes the number of rounds predictable.
		out := ends[count:]
		for count += bits.OnesCount64(starts); starts != 0; out = out[16:] {
			for i := range (*[16]int)(out) {
				out[i], starts = at+lowestBit(starts), starts&(starts-1)
			}
		}
	}
	return count
}

// lowestBit is bits.TrailingZeros64 by a de Bruijn sequence, for a word that is not 0. Without GOAMD64=v3 the library's
// compiles to an instruction that is several times slower on AMD's processors.
func lowestBit(word uint64) int { return int(bitOfWindow[word&-word*deBruijn>>58]) }

const deBruijn = 0x03f79d71b4ca8b09

var bitOfWindow = func() (table [64]uint8) {
	for bit := range table {
		table[uint64(deBruijn)<<bit>>58] = uint8(bit)
	}
	return table
}()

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
