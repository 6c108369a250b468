package cli

import (
	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/datasets/tokenizer"
)

// sourceFlags say how to read data, and how much of it.
type sourceFlags struct {
	Tokenizer string `default:"gpt2-16k" placeholder:"T" help:"bytes, gpt2, gpt2-16k, or a tokenizer.json. Default: ${default}."`
	Field     string `placeholder:"NAME" help:"JSON field or Parquet column with the text. Default: text."`
	MaxTokens int64  `placeholder:"N" help:"Read at most this many tokens."`
	MaxFiles  int    `placeholder:"N" help:"Read at most this many files."`
}

// sources returns the options for reading paths, all but the tokenizer.
func (f sourceFlags) sources(e *env, paths []string) datasets.Options {
	return datasets.Options{Sources: paths, Field: f.Field, MaxTokens: f.MaxTokens, MaxFiles: f.MaxFiles, Stdin: e.stdin, Progress: e.progress}
}

func (f sourceFlags) prepare(e *env, paths []string, out string) (counts datasets.Counts, err error) {
	options := f.sources(e, paths)
	if options.Tokenizer, err = tokenizer.Load(e.ctx, f.Tokenizer); err != nil {
		return counts, err
	}
	return datasets.Prepare(e.ctx, options, out)
}

type prepareCommand struct {
	Paths []string `arg:"" name:"path" sep:"none" help:"File, folder, glob, hf:// path, or - for standard input."`
	Out   string   `required:"" placeholder:"DIR" help:"Folder for the tokens, which train then takes as --data."`
	sourceFlags
}

func (c prepareCommand) Run(e *env) error {
	counts, err := c.prepare(e, c.Paths, c.Out)
	if err != nil {
		return err
	}
	return e.print(counts, "%d tokens from %d documents are in %s\n", counts.Tokens, counts.Documents, c.Out)
}
