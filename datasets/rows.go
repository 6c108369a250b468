package datasets

import (
	"fmt"
	"math/bits"
)

// Rows is a stream cut into windows of context+1 tokens, one starting every context tokens: a row's inputs are all but its last
// token, and its targets all but its first. It is safe for concurrent use.
type Rows struct {
	stream   *Stream
	context  int64
	shuffled bool
	seed     uint64
}

// Rows returns the whole windows of s, in order. context must be positive.
func (s *Stream) Rows(context int) *Rows {
	if context < 1 {
		panic(fmt.Sprintf("datasets: rows with a context of %d", context))
	}
	return &Rows{stream: s, context: int64(context)}
}

// Len returns the number of rows in one epoch.
func (r *Rows) Len() int64 { return max(r.stream.length-1, 0) / r.context }

// Need returns an error that says how much text is missing, unless there are at least that many rows.
func (r *Rows) Need(rows int) error {
	if r.Len() >= int64(rows) {
		return nil
	}
	return fmt.Errorf("too little text for one batch: there are %d tokens, and %d × %d needs %d; add text, or lower the batch size or the context",
		r.stream.length, rows, r.context, int64(rows)*r.context+1)
}

// Shuffled returns the same rows in endless epochs: row i belongs to epoch i/Len, and each epoch has every row once, in an order
// of its own. Row i depends on nothing but seed and i, so a resumed run sees exactly what it would have seen.
func (r *Rows) Shuffled(seed uint64) *Rows {
	return &Rows{stream: r.stream, context: r.context, shuffled: true, seed: seed}
}

// Read fills tokens, which has context+1 entries, with row i. docs may be nil; otherwise it has context entries and receives the
// document number of each input token, from 0 in each row. End-of-text belongs to the document that it ends.
func (r *Rows) Read(i int64, tokens, docs []int32) {
	if count := r.Len(); r.shuffled && count > 0 && i >= 0 {
		i = int64(permute(uint64(i%count), uint64(count), mix(mix(r.seed)+uint64(i/count))))
	}
	r.stream.Read(i*r.context, tokens[:r.context+1])
	if docs == nil {
		return
	}
	var number int32
	for at, token := range tokens[:r.context] {
		if docs[at] = number; token == r.stream.endOfText {
			number++
		}
	}
}

// permute is a pseudo-random permutation of [0, count) that needs no table: a Feistel network over the next power of four,
// applied again until its result is in range.
func permute(i, count, key uint64) uint64 {
	half := max((bits.Len64(count-1)+1)/2, 3) // narrower halves mix poorly
	mask := uint64(1)<<half - 1
	for {
		left, right := i>>half, i&mask
		for round := range uint64(8) {
			left, right = right, left^mix(key^round<<32^right)&mask
		}
		if i = left<<half | right; i < count {
			return i
		}
	}
}

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
