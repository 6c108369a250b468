// Package modelfile reads and writes model folders: config.json, model.safetensors and tokenizer.json.
package modelfile

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// The files of a model folder.
const (
	ConfigFile    = "config.json"
	WeightsFile   = "model.safetensors"
	TokenizerFile = "tokenizer.json"
)

// BorrowedKey in the metadata of a weights file says that its frozen weights
// are those of the model in the parent folder, and gives their checksum.
const BorrowedKey = "frozen_in_parent"

// Model is the contents of a model folder.
type Model struct {
	Config    arch.Model
	Weights   tensor.Set
	Tokenizer *tokenizer.Tokenizer
	Metadata  map[string]string // of the weights file
}

// Save writes m into dir, replacing a model that is there.
func (m Model) Save(dir string) error {
	config, err := EncodeConfig(m.Config)
	if err != nil {
		return err
	}
	return atomicfile.Write(dir,
		atomicfile.Bytes(TokenizerFile, m.Tokenizer.JSON()),
		atomicfile.File{Name: WeightsFile, Write: func(w io.Writer) error { return tensor.Write(w, m.Weights, m.Metadata) }},
		atomicfile.Bytes(ConfigFile, config))
}

// SaveNew writes m into dir, which must be empty or not yet exist.
func (m Model) SaveNew(dir string) error {
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return fmt.Errorf("%s already holds files, such as %s; choose a new or empty folder", dir, entries[0].Name())
	}
	return m.Save(dir)
}

// LoadConfig reads only the config of the model in dir.
func LoadConfig(dir string, known []arch.Model) (arch.Model, error) {
	return Reader(os.ReadFile).config(dir, known)
}

// Load reads the model in dir, which must be of a known architecture, and checks that its three files agree.
func Load(dir string, known []arch.Model) (Model, error) { return Reader(os.ReadFile).Load(dir, known) }

// Reader returns the contents of a file.
type Reader func(path string) ([]byte, error)

func (read Reader) config(dir string, known []arch.Model) (arch.Model, error) {
	path := filepath.Join(dir, ConfigFile)
	text, err := read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s is not a model folder: there is no %s (a run writes it at its first checkpoint)", dir, path)
	} else if err != nil {
		return nil, err
	}
	config, err := DecodeConfig(text, known)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

// Load is the package's Load, for files that need not be on the disk.
func (read Reader) Load(dir string, known []arch.Model) (m Model, err error) {
	configPath, weightsPath, tokenizerPath := filepath.Join(dir, ConfigFile), filepath.Join(dir, WeightsFile), filepath.Join(dir, TokenizerFile)
	if m.Config, err = read.config(dir, known); err != nil {
		return m, err
	}
	specs, err := arch.Weights(m.Config)
	if err != nil {
		return m, fmt.Errorf("%s: %w", configPath, err)
	}

	text, err := read(tokenizerPath)
	if err != nil {
		return m, err
	}
	if m.Tokenizer, err = tokenizer.Parse(text); err == nil {
		err = CheckTokenizer(m.Config, m.Tokenizer)
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w", tokenizerPath, err)
	}

	data, err := read(weightsPath)
	if err != nil {
		return m, err
	}
	if m.Weights, m.Metadata, err = tensor.Parse(data); err == nil {
		err = cmp.Or(widen(m.Weights), m.borrowFrozen(dir, specs))
	}
	if err == nil {
		err = CheckWeights(specs, m.Weights)
	}
	if err != nil {
		return m, fmt.Errorf("%s: %w", weightsPath, err)
	}
	return m, nil
}

// borrowFrozen completes a run's best model, which does not store the frozen weights again.
func (m Model) borrowFrozen(dir string, specs []arch.Weight) error {
	checksum, borrowed := m.Metadata[BorrowedKey]
	if !borrowed {
		return nil
	}
	parent, _, err := tensor.Read(dir + string(filepath.Separator) + filepath.Join("..", WeightsFile))
	frozen := Frozen(specs, parent)
	if err != nil || tensor.Checksum(frozen) != checksum {
		return errors.New("its frozen embedding is kept in the run folder around it, and is not there; use `slm export` to take it out of the run")
	}
	maps.Copy(m.Weights, frozen)
	delete(m.Metadata, BorrowedKey)
	return nil
}

// Frozen returns those of the weights that are not trained.
func Frozen(specs []arch.Weight, weights tensor.Set) tensor.Set {
	frozen := tensor.Set{}
	for _, w := range specs {
		if t, ok := weights[w.Name]; ok && w.Frozen {
			frozen[w.Name] = t
		}
	}
	return frozen
}

// CheckTokenizer returns an error unless the model has a row for each token.
func CheckTokenizer(m arch.Model, t *tokenizer.Tokenizer) error {
	if vocab := m.Dimensions().Vocab; vocab != t.Size() {
		return fmt.Errorf("the tokenizer has %d tokens, and the model's vocab is %d", t.Size(), vocab)
	}
	return nil
}

// CheckWeights returns an error unless weights are exactly those that specs list.
func CheckWeights(specs []arch.Weight, weights tensor.Set) error {
	unused := maps.Clone(weights)
	for _, w := range specs {
		t, ok := weights[w.Name]
		switch {
		case !ok:
			return fmt.Errorf("the tensor %s %v, which the config calls for, is missing", w.Name, w.Shape)
		case !slices.Equal(t.Shape.Dimensions, w.Shape):
			return fmt.Errorf("the tensor %s is %v, and the config calls for %v", w.Name, t.Shape.Dimensions, w.Shape)
		case !t.Shape.DType.IsFloat():
			return fmt.Errorf("the tensor %s holds %s, not floating-point numbers", w.Name, t.Shape.DType)
		}
		delete(unused, w.Name)
	}
	if len(unused) > 0 {
		return fmt.Errorf("the tensor %s has no place in the model that the config describes", slices.Min(slices.Collect(maps.Keys(unused))))
	}
	return nil
}
