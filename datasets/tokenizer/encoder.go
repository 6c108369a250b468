package tokenizer

import (
	"encoding/binary"
	"math/bits"
	"slices"
)

// Encoder encodes many texts on one goroutine. It remembers the ids of the pieces that it has met, in at most about 20 MB.
type Encoder struct {
	tokenizer *Tokenizer
	short     *[1 << setBits][2]memo // pieces of up to shortPiece bytes, the last one used first
	long      map[string]span        // pieces of up to window bytes
	spill     []int32                // the ids that do not fit in a memo
}

const (
	shortPiece = 15
	setBits    = 17
	maxLong    = 1 << 16
	maxSpill   = 1 << 20
)

// memo is half a cache line.
type memo struct {
	low  uint64   // the piece's first 8 bytes
	high uint64   // its other 7, then 4 bits of length and 4 bits that count its ids
	ids  [4]int32 // if there are more, ids[0] is their offset in spill
}

const countShift = 60

type span struct{ start, end int32 }

// keyMasks[n] keeps the first n of 16 bytes.
var keyMasks = func() (masks [shortPiece + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// key returns the memo key of the first length bytes of text.
func key(text *[16]byte, length int) (low, high uint64) {
	mask := &keyMasks[length&shortPiece]
	return binary.LittleEndian.Uint64(text[:]) & mask[0], binary.LittleEndian.Uint64(text[8:])&mask[1] | uint64(length)<<56
}

func setOf(low, high uint64) uint64 {
	return (low ^ bits.RotateLeft64(high, 35)) * 0x9e3779b97f4a7c15 >> (64 - setBits)
}

func (m *memo) holds(low, high uint64) bool { return (m.low^low)|(m.high^high)<<(64-countShift) == 0 }

// NewEncoder returns an Encoder that has met nothing yet.
func (t *Tokenizer) NewEncoder() *Encoder {
	return &Encoder{tokenizer: t, short: new([1 << setBits][2]memo), long: map[string]span{}}
}

// Append appends the ids of text to ids, as Tokenizer.Encode returns them.
func (e *Encoder) Append(ids []int32, text []byte) []int32 {
	return e.appendAround(ids, text, e.tokenizer.literals)
}

// appendAround encodes the added tokens of each set in turn, and then what lies between them.
func (e *Encoder) appendAround(ids []int32, text []byte, sets []*literalSet) []int32 {
	if len(sets) == 0 {
		return e.appendPlain(ids, text)
	}
	for len(text) > 0 {
		before, id, after := sets[0].cut(text)
		if ids, text = e.appendAround(ids, before, sets[1:]), after; id != none {
			ids = append(ids, id)
		}
	}
	return ids
}

// reach is a window and the bytes beyond it that a key may load.
const reach = window + 16

func (e *Encoder) appendPlain(ids []int32, text []byte) []int32 {
	if len(e.tokenizer.merges) == 0 && !e.tokenizer.fuseUnknown {
		return e.tokenizer.appendBytes(ids, text)
	}
	for len(text) > 0 {
		var starts uint64
		if len(text) >= reach {
			starts = pieceStarts((*[window]byte)(text))
		}
		if starts == 0 {
			length := pieceLength(text)
			ids, text = e.appendPiece(ids, text[:length]), text[length:]
			continue
		}
		for at := 0; ; {
			ids = slices.Grow(ids, reach)
			var count int
			count, at, starts = e.recall((*[reach]int32)(ids[len(ids):cap(ids)]), (*[reach]byte)(text), at, starts)
			if ids = ids[:len(ids)+count]; starts == 0 {
				text = text[at:]
				break
			}
			end := bits.TrailingZeros64(starts)
			ids, at, starts = e.appendPiece(ids, text[at:end]), end, starts&(starts-1)
		}
	}
	return ids
}

// recall is the hot loop. From offset at, it writes the ids of the pieces that end at the bits of ends, for as long as each
// is the first memo of its set. It returns how many ids it wrote, and at and ends for what is left.
func (e *Encoder) recall(ids *[reach]int32, text *[reach]byte, at int, ends uint64) (int, int, uint64) {
	count, sets := 0, e.short
	for ; ends != 0; ends &= ends - 1 {
		end := bits.TrailingZeros64(ends)
		// The masks change no value; they spare the bounds checks.
		low, high := key((*[16]byte)(text[at&(window-1):]), end-at)
		m := &sets[setOf(low, high)][0]
		n := int(m.high >> countShift)
		if !m.holds(low, high) || end-at > shortPiece || n > len(m.ids) {
			break
		}
		*(*[4]int32)(ids[count&(window-1):]) = m.ids
		count, at = count+n, end
	}
	return count, at, ends
}

func (e *Encoder) appendPiece(ids []int32, piece []byte) []int32 {
	if len(e.spill) > maxSpill {
		clear(e.short[:])
		clear(e.long)
		e.spill = e.spill[:0]
	}
	switch {
	case len(piece) <= shortPiece:
		return e.appendShort(ids, piece)
	case len(piece) > window:
		return e.tokenizer.appendMerged(ids, piece)
	}
	known, ok := e.long[string(piece)]
	if !ok {
		if len(e.long) == maxLong {
			clear(e.long)
		}
		known.start = int32(len(e.spill))
		e.spill = e.tokenizer.appendMerged(e.spill, piece)
		known.end = int32(len(e.spill))
		e.long[string(piece)] = known
	}
	return append(ids, e.spill[known.start:known.end]...)
}

func (e *Encoder) appendShort(ids []int32, piece []byte) []int32 {
	var padded [16]byte
	copy(padded[:], piece)
	low, high := key(&padded, len(piece))
	set := &e.short[setOf(low, high)]
	if !set[0].holds(low, high) {
		set[0], set[1] = set[1], set[0]
	}
	m := &set[0]
	if m.holds(low, high) {
		n := int32(m.high >> countShift)
		if int(n) > len(m.ids) {
			return append(ids, e.spill[m.ids[0]:m.ids[0]+n]...)
		}
		return append(ids, m.ids[:n]...)
	}
	before := len(ids)
	ids = e.tokenizer.appendMerged(ids, piece)
	merged := ids[before:]
	m.low, m.high = low, high|uint64(len(merged))<<countShift
	if copy(m.ids[:], merged) < len(merged) {
		m.ids[0], e.spill = int32(len(e.spill)), append(e.spill, merged...)
	}
	return ids
}
