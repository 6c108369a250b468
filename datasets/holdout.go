package datasets

import "iter"

const (
	heldOutOneIn = 50 // documents, by hash
	tailOneIn    = 20 // tokens, by position
)

// holdOut divides whole. A document is held out if the hash of its text says so, which depends on no other document.
// Where that gives fewer than minimum tokens, or most of them, the tail is held out instead.
func holdOut(whole *Stream, documents iter.Seq2[int64, document], minimum int64) (train, validation *Stream) {
	train, validation = divide(whole, documents, func(d document) (int64, bool) {
		if d.hash%heldOutOneIn == 0 {
			return 0, true
		}
		return d.length, false
	})
	if validation.Len() >= max(minimum, 1) && validation.Len() <= train.Len() {
		return train, validation
	}
	return holdOutTail(whole, documents, minimum)
}

// holdOutTail holds out the end of the text, counting a repeated document once. Every copy of a document is cut at the same
// place, so that no copy of what is held out is trained on.
func holdOutTail(whole *Stream, documents iter.Seq2[int64, document], minimum int64) (train, validation *Stream) {
	starts := map[uint64]int64{} // of each distinct document, were they joined
	var distinct int64
	for _, d := range documents {
		if _, seen := starts[d.hash]; !seen {
			starts[d.hash], distinct = distinct, distinct+d.length
		}
	}
	boundary := distinct - min(max(minimum, distinct/tailOneIn, 1), distinct/2)
	var reached int64
	return divide(whole, documents, func(d document) (int64, bool) {
		start := starts[d.hash]
		first := start == reached
		if first {
			reached += d.length
		}
		return min(max(boundary-start, 0), d.length), first
	})
}

// exclude returns whole without the documents that are also in others, or all of it if there is nothing else.
func exclude(whole *Stream, documents, others iter.Seq2[int64, document]) *Stream {
	excluded := map[uint64]bool{}
	for _, d := range others {
		excluded[d.hash] = true
	}
	rest, _ := divide(whole, documents, func(d document) (int64, bool) {
		if excluded[d.hash] && d.length > 1 { // a lone end-of-text starts every llm.c shard
			return 0, false
		}
		return d.length, false
	})
	if rest.Len() <= 1 {
		return whole
	}
	return rest
}

// divide trains on as many tokens from the start of each document as decide says. It holds out the rest, or drops it.
func divide(whole *Stream, documents iter.Seq2[int64, document], decide func(document) (trained int64, holdRest bool)) (train, validation *Stream) {
	train, validation = whole.empty(), whole.empty()
	var from int64 // where the current run of training tokens began
	for start, d := range documents {
		trained, holdRest := decide(d)
		if trained == d.length {
			continue
		}
		train.appendRange(whole, from, start+trained)
		if from = start + d.length; holdRest {
			validation.appendRange(whole, start+trained, from)
		}
	}
	train.appendRange(whole, from, whole.Len())
	return train, validation
}
