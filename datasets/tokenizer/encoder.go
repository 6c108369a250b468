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

	ends    [runBytes + 2*window]int
	keys    [runBytes + 2*window]key
	sets    [runBytes + 2*window]uint32
	touched uint64 // keeps the compiler from dropping makeKeys's loads
}

const (
	shortPiece = 15
	memoIDs    = 4
	setBits    = 17
	maxLong    = 1 << 16
	maxSpill   = 1 << 20
)

// key identifies a short piece.
type key struct {
	low  uint64 // its first 8 bytes
	high uint64 // its other 7, then 4 bits of length; in a memo, the top 4 bits count its ids
}

const countShift = 60

// memo is half a cache line.
type memo struct {
	key
	ids [memoIDs]int32 // if there are more, ids[0] is their offset in spill
}

func (m *memo) holds(k key) bool { return (m.low^k.low)|(m.high^k.high)<<(64-countShift) == 0 }

type span struct{ start, end int32 }

// keyMasks[n] has the two masks that keep the first n of 16 bytes, and the bits for the length.
// All longer pieces share the last entry, whose key no memo holds.
var keyMasks = func() (masks [shortPiece + 2][4]uint64) {
	for n := range shortPiece + 1 {
		masks[n] = [4]uint64{1<<(8*min(n, 8)) - 1, 1<<(8*max(n-8, 0)) - 1, uint64(n) << 56}
	}
	masks[shortPiece+1][2] = 1
	return masks
}()

// keyOf returns the key of the first length bytes of text.
func keyOf(text *[16]byte, length int) key {
	mask := &keyMasks[min(uint(length), shortPiece+1)]
	return key{binary.LittleEndian.Uint64(text[:]) & mask[0], binary.LittleEndian.Uint64(text[8:])&mask[1] | mask[2]}
}

func (k key) set() uint64 {
	return (k.low ^ bits.RotateLeft64(k.high, 35)) * 0x9e3779b97f4a7c15 >> (64 - setBits)
}

// NewEncoder returns an Encoder that has met nothing yet.
func (t *Tokenizer) NewEncoder() *Encoder {
	e := &Encoder{tokenizer: t, short: new([1 << setBits][2]memo), long: map[string]span{}}
	preferHugePages(e.short)
	return e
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

// appendPlain works on a run of pieces in three passes (split, make keys, look up), each a tight loop with few branches.
func (e *Encoder) appendPlain(ids []int32, text []byte) []int32 {
	if len(e.tokenizer.merges) == 0 && !e.tokenizer.fuseUnknown {
		return e.tokenizer.appendBytes(ids, text)
	}
	for len(text) > 0 {
		ends := e.ends[:splitRun(&e.ends, text)]
		keys := e.makeKeys(text, ends)
		for at := 0; at < len(ends); at++ {
			ids = slices.Grow(ids, memoIDs*(len(ends)-at))
			var recalled int
			ids, recalled = e.recall(ids, keys[min(at, len(keys)):])
			if at += recalled; at < len(ends) {
				start := 0
				if at > 0 {
					start = ends[at-1]
				}
				ids = e.appendPiece(ids, text[start:ends[at]])
			}
		}
		text = text[ends[len(ends)-1]:]
	}
	return ids
}

// makeKeys returns the keys of the pieces, short of those so near the end of text that 16 bytes cannot be loaded.
func (e *Encoder) makeKeys(text []byte, ends []int) []key {
	keys, sets := e.keys[:len(ends)], e.sets[:len(ends)]
	start := 0
	for i, end := range ends {
		if len(text)-start < 16 {
			keys, sets = keys[:i], sets[:i]
			break
		}
		k := keyOf((*[16]byte)(text[start:start+16]), end-start)
		keys[i], sets[i], start = k, uint32(k.set()), end
	}
	// Go has no prefetch instruction. In a loop this small, the processor fetches dozens of memos from memory at once.
	var touched uint64
	for _, set := range sets {
		touched += e.short[set%(1<<setBits)][0].low
	}
	e.touched = touched
	return keys
}

// recall appends the ids of keys for as long as each is the first memo of its set, and returns how many keys that was.
// ids must have room for memoIDs each.
func (e *Encoder) recall(ids []int32, keys []key) ([]int32, int) {
	sets, count, room := e.short, len(ids), ids[:cap(ids)]
	for i, k := range keys {
		m := &sets[k.set()][0]
		n := int(m.high >> countShift)
		if !m.holds(k) || n > memoIDs {
			return ids[:count], i
		}
		*(*[memoIDs]int32)(room[count : count+memoIDs]) = m.ids
		count += n
	}
	return ids[:count], len(keys)
}

func (e *Encoder) appendPiece(ids []int32, piece []byte) []int32 {
	if len(e.spill) > maxSpill {
		clear(e.short[:])
		clear(e.long)
		e.spill = e.spill[:0]
	}
	if len(piece) <= shortPiece {
		return e.appendShort(ids, piece)
	}
	if len(piece) > window {
		return e.appendSegments(ids, piece)
	}
	if known, ok := e.long[string(piece)]; ok {
		return append(ids, e.spill[known.start:known.end]...)
	}
	if len(e.long) == maxLong {
		clear(e.long)
	}
	before := len(ids)
	ids = e.appendSegments(ids, piece)
	start := len(e.spill)
	e.spill = append(e.spill, ids[before:]...)
	e.long[string(piece)] = span{int32(start), int32(len(e.spill))}
	return ids
}

// appendSegments encodes a long piece in segments that no merge can join. In a script without spaces the pieces rarely
// recur, but the segments do.
func (e *Encoder) appendSegments(ids []int32, piece []byte) []int32 {
	for len(piece) > 0 {
		end := 1
		for end < len(piece) && e.tokenizer.joins[piece[end-1]][piece[end]] {
			end++
		}
		if end <= shortPiece {
			ids = e.appendPiece(ids, piece[:end])
		} else {
			ids = e.tokenizer.appendMerged(ids, piece[:end])
		}
		piece = piece[end:]
	}
	return ids
}

func (e *Encoder) appendShort(ids []int32, piece []byte) []int32 {
	var padded [16]byte
	copy(padded[:], piece)
	k := keyOf(&padded, len(piece))
	set := &e.short[k.set()]
	if !set[0].holds(k) {
		set[0], set[1] = set[1], set[0]
	}
	m := &set[0]
	if m.holds(k) {
		n := int32(m.high >> countShift)
		if int(n) > memoIDs {
			return append(ids, e.spill[m.ids[0]:m.ids[0]+n]...)
		}
		return append(ids, m.ids[:n]...)
	}
	before := len(ids)
	ids = e.tokenizer.appendMerged(ids, piece)
	merged := ids[before:]
	m.key = key{k.low, k.high | uint64(len(merged))<<countShift}
	if copy(m.ids[:], merged) < len(merged) {
		m.ids[0], e.spill = int32(len(e.spill)), append(e.spill, merged...)
	}
	return ids
}
