// Package datasets turns files and Hugging Face data sets into rows of tokens for training.
//
// Open reads, tokenizes and caches its sources, and holds some documents out for validation. Each of the two Streams that it
// returns is cut into Rows, which can be read in any order. docs/data.md describes the formats and the limits.
package datasets

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// Opticks is the name of the source that is built in: Newton's Opticks. It needs no network and no cache.
const Opticks = "opticks"

// MaxDocument is the size in bytes of the largest JSON line or Parquet value, and of the longest stretch without a space or
// line break in a text file. Text files themselves may be of any size.
const MaxDocument = 64 << 20

// Progress hears how far a long task has come. Calls never overlap. A nil Progress is allowed everywhere.
type Progress interface {
	// Advance reports done out of total bytes; total <= 0 when it is unknown. A task ends with a call where done == total.
	Advance(task string, done, total int64)
}

// reporter binds progress, which may be nil, to one task.
func reporter(progress Progress, task string) func(done, total int64) {
	return func(done, total int64) {
		if progress != nil {
			progress.Advance(task, done, total)
		}
	}
}

// Options says what to read, and how.
type Options struct {
	// Sources are read in the order given. Each is a file, a folder, a glob, "-" for standard input, an hf:// path, a prepared
	// folder, or Opticks. The files of a folder or glob are read in sorted order.
	Sources []string
	// Validation names the validation data in the same way. Without it, Open holds out part of Sources.
	Validation []string
	// Tokenizer must be the one that made any prepared folder or token file among the sources.
	Tokenizer *tokenizer.Tokenizer
	// Field is the JSON field or Parquet column that holds the text; "text" if empty.
	Field string
	// MaxTokens and MaxFiles limit how much of Sources is read; 0 for no limit.
	MaxTokens int64
	MaxFiles  int
	// MinValidation is the number of tokens that validation needs. If holding out whole documents gives fewer, Open splits by
	// position instead. It never holds out more than half.
	MinValidation int
	// Stdin is what "-" reads; os.Stdin if nil.
	Stdin    io.Reader
	Progress Progress

	skip func(name string) // hears of each file in a folder whose extension is not that of data
}

// Corpus is tokenized data, divided for training.
type Corpus struct {
	Train, Validation *Stream
	// Skipped lists the files in the folders among Sources whose extension is not that of data.
	Skipped []string
	parts   parts
}

// Open returns the training and validation tokens of o. What is not prepared yet is tokenized once and kept in the cache, under
// a key that covers the content of each file, the tokenizer and the limits.
//
// A training document with the same text as a validation document is left out, unless that would leave nothing to train on.
func Open(ctx context.Context, o Options) (*Corpus, error) {
	if slices.Contains(o.Sources, stdinName) && slices.Contains(o.Validation, stdinName) {
		return nil, errors.New("standard input cannot be both the training and the validation data")
	}
	var skipped []string
	unlimited := o
	o.skip = func(name string) { skipped = append(skipped, name) }
	if len(o.Validation) == 0 {
		all, err := load(ctx, o)
		if err != nil {
			return nil, err
		}
		train, validation := holdOut(all.stream(o.Tokenizer), all.documents(), int64(o.MinValidation))
		return &Corpus{train, validation, skipped, all}, nil
	}
	// Validation comes first: it is small, so a mistake in it shows at once.
	unlimited.Sources, unlimited.MaxTokens, unlimited.MaxFiles = o.Validation, 0, 0
	validation, err := load(ctx, unlimited)
	if err != nil {
		return nil, fmt.Errorf("validation data: %w", err)
	}
	all, err := load(ctx, o)
	if err != nil {
		return nil, errors.Join(err, validation.close())
	}
	train := exclude(all.stream(o.Tokenizer), all.documents(), validation.documents())
	return &Corpus{train, validation.stream(o.Tokenizer), skipped, append(all, validation...)}, nil
}

// Close releases the memory mappings. The streams must not be read afterwards.
func (c *Corpus) Close() error { return c.parts.close() }

// OpenWhole returns all the tokens of o.Sources in order, with nothing held out.
func OpenWhole(ctx context.Context, o Options) (*Stream, error) {
	all, err := load(ctx, o)
	if err != nil {
		return nil, err
	}
	stream := all.stream(o.Tokenizer)
	stream.owned = all
	return stream, nil
}

// load maps the prepared folders among o.Sources where they are, and each run of other inputs from the cache.
func load(ctx context.Context, o Options) (all parts, err error) {
	if o.Tokenizer == nil {
		return nil, errNoTokenizer
	}
	inputs, err := findInputs(ctx, o)
	if err != nil {
		return nil, err
	}
	for len(inputs) > 0 {
		var p *part
		count := slices.IndexFunc(inputs, func(in input) bool { return in.format == preparedFolder })
		if count < 0 {
			count = len(inputs)
		}
		if count == 0 {
			count = 1
			p, err = openPrepared(ctx, inputs[0].name, o)
		} else {
			p, err = openCached(ctx, inputs[:count], o)
		}
		if err != nil {
			return nil, errors.Join(err, all.close())
		}
		all, inputs = append(all, p), inputs[count:]
		if o.MaxTokens > 0 {
			p.tokens = min(p.tokens, o.MaxTokens)
			if o.MaxTokens -= p.tokens; o.MaxTokens == 0 {
				break
			}
		}
	}
	return all, nil
}

var errNoTokenizer = errors.New("no tokenizer: set Options.Tokenizer, for example to what tokenizer.Load returns for \"gpt2-16k\"")
