package trainer

import (
	"context"
	"math/rand/v2"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// batch is rows of tokens with their document numbers and dropout keys.
type batch struct {
	tokens, docs []int32
	keys         []uint32
}

// read appends row i to b. Its dropout key is a function of the seed and i alone.
func (b *batch) read(rows Rows, i int64, length int, seed uint64) {
	b.tokens, b.docs = append(b.tokens, make([]int32, length+1)...), append(b.docs, make([]int32, length)...)
	rows.Read(i, b.tokens[len(b.tokens)-length-1:], b.docs[len(b.docs)-length:])
	b.keys = append(b.keys, uint32(rand.NewPCG(seed, uint64(i)).Uint64()))
}

// tensors returns the batches one after another, filled up with zeros to the given leading dimensions.
func tensors(batches []batch, length int, leading ...int) []tensor.Tensor {
	rows := 1
	for _, size := range leading {
		rows *= size
	}
	all := batch{make([]int32, 0, rows*(length+1)), make([]int32, 0, rows*length), make([]uint32, 0, rows)}
	for _, b := range batches {
		all = batch{append(all.tokens, b.tokens...), append(all.docs, b.docs...), append(all.keys, b.keys...)}
	}
	leading = leading[:len(leading):len(leading)]
	return []tensor.Tensor{
		tensor.Of(all.tokens[:cap(all.tokens)], append(leading, length+1)...),
		tensor.Of(all.docs[:cap(all.docs)], append(leading, length)...),
		tensor.Of(all.keys[:rows], leading...),
	}
}

// feed prepares the batch of each step from the given one on, ahead of its use.
// It has let go of the job's rows by the time that it closes the channel.
func feed(ctx context.Context, job *Job, p plan, from int) <-chan batch {
	batches := make(chan batch, 2*mostStepsInCall)
	go func() {
		defer close(batches)
		for step := from; step < p.Steps; step++ {
			var b batch
			for row, end := p.rowsBefore(step), p.rowsBefore(step+1); row < end; row++ {
				b.read(job.Train, row, job.Model.Dimensions().Context, job.Seed)
			}
			select {
			case batches <- b:
			case <-ctx.Done():
				return
			}
		}
	}()
	return batches
}
