package tokenizer

import (
	"container/heap"
	"context"
	"fmt"
	"maps"
	"slices"
)

// MinSize is the size of the smallest vocabulary that can be learned: every byte, and end-of-text.
const MinSize = 257

const (
	// longestLearned bounds the pieces that count. Longer ones are rarely words, and each merge would go over them again.
	longestLearned = 256
	// maxDistinct bounds memory: past it, the rarest pieces are forgotten.
	maxDistinct = 1 << 22
)

// Learner counts the pieces of a corpus, and learns a vocabulary from them. Its zero value has counted nothing.
type Learner struct {
	counts map[string]*int64 // pointers, so that counting a known piece makes no string
}

// Add counts the pieces of a document, or of a part of one that ends where Cut allows.
func (l *Learner) Add(text []byte) {
	if l.counts == nil {
		l.counts = map[string]*int64{}
	}
	var ends [runBytes + 2*window]int
	for len(text) > 0 {
		start := 0
		for _, end := range ends[:splitRun(&ends, text)] {
			if piece := text[start:end]; len(piece) > 1 && len(piece) <= longestLearned {
				if count := l.counts[string(piece)]; count != nil {
					*count++
				} else {
					l.counts[string(piece)] = new(int64(1))
				}
			}
			start = end
		}
		text = text[start:]
		if len(l.counts) > maxDistinct {
			l.forgetRarest(maxDistinct / 2)
		}
	}
}

func (l *Learner) forgetRarest(keep int) {
	for floor := int64(1); len(l.counts) > keep; floor *= 2 {
		maps.DeleteFunc(l.counts, func(_ string, count *int64) bool { return *count <= floor })
	}
}

// CheckSize returns an error unless a vocabulary of that size can be learned from enough text.
func CheckSize(size int) error {
	if size < MinSize || size > MaxSize {
		return fmt.Errorf("a vocabulary of %d tokens: it must have from %d (every byte, and end-of-text) to %d", size, MinSize, MaxSize)
	}
	return nil
}

// Learn returns a tokenizer of exactly size tokens: the 256 bytes, the results of merging the commonest pair again and again, and
// end-of-text. Of equally common pairs the one with the lowest ids goes first, as in Hugging Face's trainer.
func (l *Learner) Learn(ctx context.Context, size int) (*Tokenizer, error) {
	if err := CheckSize(size); err != nil {
		return nil, err
	}
	tokens := byteTokens()
	ids := map[string]int32{}
	for id, token := range tokens {
		ids[token] = int32(id)
	}
	state := merging{pairs: map[[2]int32]*pairCount{}}
	for piece, count := range l.counts {
		w := &word{make([]int32, len(piece)), *count}
		for i := range len(piece) {
			if w.symbols[i] = ids[piece[i:i+1]]; i > 0 {
				state.add(w.symbols[i-1], w.symbols[i], w)
			}
		}
	}
	var merges []merge
	for len(tokens) < size-1 {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		best := state.commonest()
		if best == nil {
			return nil, fmt.Errorf("the text yields only %d tokens, not %d: add text, or ask for fewer", len(tokens)+1, size)
		}
		m := merge{left: best.pair[0], right: best.pair[1]}
		token := tokens[m.left] + tokens[m.right]
		var known bool
		if m.result, known = ids[token]; !known {
			m.result = int32(len(tokens))
			ids[token], tokens = m.result, append(tokens, token)
		}
		merges = append(merges, m)
		state.apply(m, best)
	}
	return withEndOfText(tokens, merges), nil
}

// word is a distinct piece, as far as it has been merged.
type word struct {
	symbols []int32
	count   int64
}

type pairCount struct {
	pair   [2]int32
	count  int64
	words  []*word // that have the pair, or had it
	raised bool    // since it was last queued
}

// merging keeps the count of every adjacent pair up to date, so that a merge costs only as much as the words that it changes.
type merging struct {
	pairs  map[[2]int32]*pairCount
	raised []*pairCount
	queue  candidates
}

func (s *merging) add(left, right int32, w *word) {
	pair := [2]int32{left, right}
	p := s.pairs[pair]
	if p == nil {
		p = &pairCount{pair: pair}
		s.pairs[pair] = p
	}
	if p.count += w.count; len(p.words) == 0 || p.words[len(p.words)-1] != w {
		p.words = append(p.words, w)
	}
	if !p.raised {
		p.raised, s.raised = true, append(s.raised, p)
	}
}

func (s *merging) remove(left, right int32, w *word) { s.pairs[[2]int32{left, right}].count -= w.count }

// commonest returns nil if no pair is left. The queue learns that a count has fallen only when its entry comes up.
func (s *merging) commonest() *pairCount {
	for _, p := range s.raised {
		p.raised = false
		heap.Push(&s.queue, candidate{p, p.count})
	}
	s.raised = s.raised[:0]
	for len(s.queue) > 0 {
		switch top := heap.Pop(&s.queue).(candidate); top.count {
		case 0:
		case top.queued:
			return top.pairCount
		default:
			heap.Push(&s.queue, candidate{top.pairCount, top.count})
		}
	}
	return nil
}

func (s *merging) apply(m merge, p *pairCount) {
	for _, w := range p.words {
		old, merged := w.symbols, w.symbols[:0]
		for i := 0; i < len(old); i++ {
			if old[i] != m.left || i+1 == len(old) || old[i+1] != m.right {
				merged = append(merged, old[i])
				continue
			}
			if len(merged) > 0 {
				s.remove(merged[len(merged)-1], m.left, w)
				s.add(merged[len(merged)-1], m.result, w)
			}
			if i++; i+1 < len(old) {
				s.remove(m.right, old[i+1], w)
				s.add(m.result, old[i+1], w)
			}
			merged = append(merged, m.result)
		}
		w.symbols = merged
	}
	p.count, p.words = 0, nil
}

type candidate struct {
	*pairCount
	queued int64 // its count at the time
}

// candidates is a heap with the commonest pair on top.
type candidates []candidate

func (c candidates) Len() int      { return len(c) }
func (c candidates) Swap(i, j int) { c[i], c[j] = c[j], c[i] }
func (c *candidates) Push(x any)   { *c = append(*c, x.(candidate)) }

func (c candidates) Less(i, j int) bool {
	if c[i].queued != c[j].queued {
		return c[i].queued > c[j].queued
	}
	return slices.Compare(c[i].pair[:], c[j].pair[:]) < 0
}

func (c *candidates) Pop() any {
	last := (*c)[len(*c)-1]
	*c = (*c)[:len(*c)-1]
	return last
}
