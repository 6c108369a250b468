package datasets

import (
	"context"
	"fmt"

	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// LearnTokenizer learns a byte-level BPE vocabulary of size tokens from o.Sources: the 256 bytes, the learned tokens, then
// end-of-text. o.Tokenizer is not used. With no tokens yet to count, o.MaxTokens is roughly how many bytes to read.
func LearnTokenizer(ctx context.Context, o Options, size int) (*tokenizer.Tokenizer, error) {
	if err := tokenizer.CheckSize(size); err != nil {
		return nil, err
	}
	inputs, err := findInputs(ctx, o)
	if err != nil {
		return nil, err
	}
	for _, in := range inputs {
		if in.format == tokenFile || in.format == preparedFolder {
			return nil, fmt.Errorf("%s holds tokens, and a vocabulary is learned from text: name the text that they came from", in.name)
		}
	}
	if o.Tokenizer, err = tokenizer.Load(ctx, tokenizer.Bytes); err != nil { // it says where a long text may be cut
		return nil, err
	}
	var learner tokenizer.Learner
	var read int64
	idle := func() func(*batch) { return func(*batch) {} }
	err = pipeline(ctx, inputs, o, "counting words", idle, func(b *batch) error {
		start := 0
		for _, p := range b.passages {
			learner.Add(b.text[start:p.end])
			if read, start = read+int64(p.end-start), p.end; o.MaxTokens > 0 && read >= o.MaxTokens {
				return errEnough
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if read == 0 {
		return nil, noText(inputs)
	}
	return learner.Learn(ctx, size)
}
