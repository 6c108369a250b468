package tokenizer

import (
	"math/bits"
	"slices"
)

const (
	idBits = 21      // two ids and a rank share a word
	noRank = MaxSize // the rank of a pair that does not merge
)

// pairTable finds the rank of a merge. It is an open-addressed table, because a Go map takes several times as long.
type pairTable struct {
	slots []uint64 // left, right, rank; all ones when empty
	shift int
}

const emptySlot = ^uint64(0)

func newPairTable(merges []merge) pairTable {
	size := bits.Len(uint(4*len(merges) + 1))
	table := pairTable{slices.Repeat([]uint64{emptySlot}, 1<<size), 64 - size}
	for rank, m := range merges { // of a repeated merge the last counts, as in Hugging Face's library
		pair := uint64(m.left)<<idBits | uint64(m.right)
		*table.slot(pair) = pair<<idBits | uint64(rank)
	}
	return table
}

func (p *pairTable) slot(pair uint64) *uint64 {
	for at := pair * 0x9e3779b97f4a7c15 >> (p.shift & 63); ; at = (at + 1) & uint64(len(p.slots)-1) {
		// One test for "found or empty", which is nearly always true: two would be mispredicted half the time.
		if slot := &p.slots[at]; min(*slot>>idBits^pair, ^*slot) == 0 {
			return slot
		}
	}
}

func (p *pairTable) rank(left, right int32) uint32 {
	return uint32(*p.slot(uint64(left)<<idBits | uint64(right)) & noRank)
}

// appendBytes appends the token of each byte of piece.
func (t *Tokenizer) appendBytes(ids []int32, piece []byte) []int32 {
	for i, b := range piece {
		switch id := t.byteIDs[b]; {
		case id != none:
			ids = append(ids, id)
		case t.unknown != none && (!t.fuseUnknown || i == 0 || t.byteIDs[piece[i-1]] != none):
			ids = append(ids, t.unknown)
		}
	}
	return ids
}

// appendMerged appends the ids of one piece: its bytes, with the lowest-ranked, leftmost pair merged until none is left.
func (t *Tokenizer) appendMerged(ids []int32, piece []byte) []int32 {
	start := len(ids)
	ids = t.appendBytes(ids, piece)
	switch symbols := ids[start:]; {
	case len(symbols) < 2:
		return ids
	case len(symbols) <= 64:
		return ids[:start+t.mergeByScan(symbols)]
	default:
		return ids[:start+t.mergeByHeap(symbols)]
	}
}

// mergeByScan merges up to 64 symbols in place and returns how many are left.
func (t *Tokenizer) mergeByScan(symbols []int32) int {
	const positionBits, spent = 6, noRank << 6
	var storage [64]uint32
	candidates := storage[:len(symbols)] // for each symbol, the rank of its merge with the next, then its position
	for i := range len(symbols) - 1 {
		candidates[i] = t.pairs.rank(symbols[i], symbols[i+1])<<positionBits | uint32(i)
	}
	candidates[len(symbols)-1] = spent
	alive := uint64(1)<<len(symbols) - 1
	for {
		best := uint32(spent)
		for _, candidate := range candidates {
			best = min(best, candidate)
		}
		if best == spent {
			break
		}
		at := best & 63
		after := alive &^ (2<<at - 1)
		absorbed := bits.TrailingZeros64(after)
		alive &^= 1 << absorbed
		symbols[at] = t.merges[best>>positionBits].result
		candidates[at], candidates[absorbed] = spent, spent
		if after &= after - 1; after != 0 {
			candidates[at] = t.pairs.rank(symbols[at], symbols[bits.TrailingZeros64(after)])<<positionBits | at
		}
		if before := bits.Len64(alive&(1<<at-1)) - 1; before >= 0 {
			candidates[before] = t.pairs.rank(symbols[before], symbols[at])<<positionBits | uint32(before)
		}
	}
	count := 0
	for ; alive != 0; alive &= alive - 1 {
		symbols[count] = symbols[bits.TrailingZeros64(alive)]
		count++
	}
	return count
}

// mergeByHeap does the same for any number of symbols, in time n log n.
func (t *Tokenizer) mergeByHeap(symbols []int32) int {
	end := int32(len(symbols))
	next, previous := make([]int32, end), make([]int32, end)
	for i := range end {
		next[i], previous[i] = i+1, i-1
	}
	rankAt := func(at int32) uint32 {
		if at < 0 || symbols[at] == none || next[at] == end {
			return noRank
		}
		return t.pairs.rank(symbols[at], symbols[next[at]])
	}
	queue := make(minHeap, 0, end) // rank, then position; entries that a merge has outdated stay until they come up
	offer := func(at int32) {
		if rank := rankAt(at); rank != noRank {
			queue.push(uint64(rank)<<32 | uint64(at))
		}
	}
	for at := range end {
		offer(at)
	}
	for len(queue) > 0 {
		best := queue.pop()
		rank, at := uint32(best>>32), int32(best)
		if rankAt(at) != rank {
			continue
		}
		absorbed := next[at]
		symbols[at], symbols[absorbed] = t.merges[rank].result, none
		if next[at] = next[absorbed]; next[at] != end {
			previous[next[at]] = at
		}
		offer(previous[at])
		offer(at)
	}
	return len(slices.DeleteFunc(symbols, func(id int32) bool { return id == none }))
}

// minHeap spares the allocation that container/heap makes for each number.
type minHeap []uint64

func (h *minHeap) push(value uint64) {
	*h = append(*h, value)
	h.raise(len(*h)-1, value)
}

// raise puts value in the hole at, or above it.
func (h *minHeap) raise(at int, value uint64) {
	for heap := *h; ; at = (at - 1) / 2 {
		if at == 0 || heap[(at-1)/2] <= value {
			heap[at] = value
			return
		}
		heap[at] = heap[(at-1)/2]
	}
}

func (h *minHeap) pop() uint64 {
	heap, last := *h, len(*h)-1
	least, at := heap[0], 0
	for child := 1; child < last; at, child = child, 2*child+1 {
		if heap[child+1] < heap[child] {
			child++
		}
		heap[at] = heap[child]
	}
	h.raise(at, heap[last])
	*h = heap[:last]
	return least
}
