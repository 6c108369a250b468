package datasets

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
)

// maxWorkers bounds memory. The one reader cannot keep more than this many busy.
const maxWorkers = 12

// errEnough is how a consumer ends a pipeline early.
var errEnough = errors.New("enough")

// pipeline reads inputs on one goroutine, gives each batch to a worker, and calls consume on the batches in their order.
// newWorker is called once for each core. A fixed number of batches go round, so memory does not grow with the input.
func pipeline(ctx context.Context, inputs []input, o Options, task string, newWorker func() func(*batch), consume func(*batch) error) error {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	batches := 4*workers + 4
	free, pending, ordered := make(chan *batch, batches), make(chan *batch, batches), make(chan *batch, batches)
	for range batches {
		free <- &batch{ready: make(chan struct{}, 1)}
	}
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	if !slices.ContainsFunc(inputs, isPiped) { // a read from a pipe cannot be interrupted
		defer running.Wait()
	}
	defer cancel()

	r := &reader{Options: o}
	r.next = func() (*batch, error) {
		select {
		case b := <-free:
			return b, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	r.send = func(b *batch) { ordered <- b; pending <- b }
	r.drain = func() (err error) {
		all := make([]*batch, batches)
		for i := range all {
			if all[i], err = r.next(); err != nil {
				return err
			}
		}
		for _, b := range all {
			free <- b
		}
		return nil
	}
	var readErr error
	running.Go(func() {
		defer close(ordered)
		defer close(pending)
		readErr = r.readAll(ctx, inputs)
	})
	for range workers {
		running.Go(func() {
			parser, work := newLineParser(r.field()), newWorker()
			for b := range pending {
				b.err = parser.parse(b)
				work(b)
				b.ready <- struct{}{}
			}
		})
	}

	report, total, done := reporter(o.Progress, task), totalSize(inputs), int64(0)
	for more := true; more; {
		var b *batch
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b, more = <-ordered:
		}
		if !more {
			if readErr != nil {
				return readErr
			}
			break
		}
		<-b.ready
		err := consume(b)
		if errors.Is(err, errEnough) {
			break
		}
		if err = errors.Join(err, b.err); err != nil {
			return err
		}
		if done = b.position; done < total || total == 0 {
			report(done, total)
		}
		b.recycle()
		free <- b
	}
	report(max(done, total, 1), max(done, total, 1))
	return nil
}

// recycle empties b. It keeps the buffers, unless a very long document has stretched them.
func (b *batch) recycle() {
	if max(cap(b.lines), cap(b.text)) > 8*batchSize {
		*b = batch{ready: b.ready}
	}
	b.lines, b.text, b.ids, b.passages, b.tokens = b.lines[:0], b.text[:0], b.ids[:0], b.passages[:0], b.tokens[:0]
}

func isPiped(in input) bool { return in.origin == piped }

// totalSize is 0 when it is unknown.
func totalSize(inputs []input) (total int64) {
	if slices.ContainsFunc(inputs, isPiped) {
		return 0
	}
	for _, in := range inputs {
		total += in.size
	}
	return total
}
