package slm

import (
	"fmt"
	"os"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/pth"
)

// Import reads a neon213 checkpoint of NeonBench, a .pth file, with the
// tokenizer that it was trained with. The config comes from the tensors' shapes.
// Nothing in the file is run. It takes at most one Options.
func Import(path string, t *tokenizer.Tokenizer, options ...Options) (*Model, error) {
	o, err := onlyOptions(options)
	if err != nil {
		return nil, err
	} else if t == nil {
		return nil, fmt.Errorf("%s holds no tokenizer; give the one that it was trained with", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	stored := modelfile.Model{Tokenizer: t}
	state, err := pth.Read(file, info.Size())
	if err == nil {
		stored.Config, stored.Weights, err = pth.Neon(state)
	}
	if err == nil {
		err = modelfile.CheckTokenizer(stored.Config, t)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return newModel(stored, o), nil
}
