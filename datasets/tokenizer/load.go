package tokenizer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/slmlab/slmlab/datasets/internal/hub"
)

// The names that Load knows.
const (
	Bytes      = "bytes"    // the 256 bytes in GPT-2's order, then end-of-text
	GPT2       = "gpt2"     // GPT-2's 50,257 tokens
	GPT2Subset = "gpt2-16k" // GPT-2's first 16,383 tokens with their merges, then end-of-text
)

// Load returns the tokenizer called bytes, gpt2 or gpt2-16k, or else the one in the tokenizer.json at that path or in that folder.
// GPT-2's vocabulary is downloaded from the Hugging Face hub the first time.
func Load(ctx context.Context, name string) (*Tokenizer, error) {
	switch name {
	case Bytes:
		return withEndOfText(byteTokens(), nil), nil
	case GPT2:
		return loadGPT2(ctx)
	case GPT2Subset:
		whole, err := loadGPT2(ctx)
		if err != nil {
			return nil, err
		}
		return whole.prefix(16383), nil
	}
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("no tokenizer %q: give bytes, gpt2, gpt2-16k or the path of a tokenizer.json", name)
	}
	if err == nil && info.IsDir() {
		name = filepath.Join(name, "tokenizer.json")
	}
	return readFile(name)
}

func readFile(path string) (*Tokenizer, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	t, err := Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func loadGPT2(ctx context.Context) (*Tokenizer, error) {
	client, err := hub.New()
	if err != nil {
		return nil, err
	}
	path, err := client.Fetch(ctx, hub.GPT2("tokenizer.json"), nil)
	if err != nil {
		return nil, fmt.Errorf("GPT-2's vocabulary is downloaded once; without a network use the tokenizer bytes or a tokenizer.json: %w", err)
	}
	return readFile(path)
}

// prefix keeps the first size tokens and the merges among them, and adds end-of-text.
func (t *Tokenizer) prefix(size int) *Tokenizer {
	size = min(size, t.modelSize)
	merges := slices.DeleteFunc(slices.Clone(t.merges), func(m merge) bool { return int(max(m.left, m.right, m.result)) >= size })
	return withEndOfText(slices.Clone(t.tokens[:size]), merges)
}

func withEndOfText(tokens []string, merges []merge) *Tokenizer {
	return newTokenizer(definition{
		tokens:    append(tokens, endOfText),
		modelSize: len(tokens) + 1,
		merges:    merges,
		added:     []addedToken{{ID: int32(len(tokens)), Content: endOfText, Special: true}},
		unknown:   none,
	})
}
