package slm

import (
	"sync"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/neon"
)

// Options say how to run a loaded model. The zero value is the default.
type Options struct {
	// Device is "auto", "cpu" or "cuda".
	Device string
	// DType is the precision to compute in.
	DType string
	// Architectures are a program's own models, which Load then knows beside the
	// built-in ones. Their settings come from the folder.
	Architectures []arch.Model
	// Progress hears which device is used, and how long calls are getting on.
	Progress Progress
}

// Model is an architecture with its weights and tokenizer.
type Model struct {
	stored  modelfile.Model
	options Options
	device  func() (*device.Device, error) // opened on first use, since that takes seconds on a GPU
}

// Load reads a model folder or a run folder. It takes at most one Options.
func Load(dir string, options ...Options) (*Model, error) {
	var o Options
	if len(options) > 0 {
		o = options[0]
	}
	stored, err := modelfile.Load(dir, architectures(o.Architectures...))
	if err != nil {
		return nil, err
	}
	return newModel(stored, o), nil
}

func architectures(own ...arch.Model) []arch.Model {
	return append(own[:len(own):len(own)], neon.Config{}, deltaslm.Config{})
}

func newModel(stored modelfile.Model, options Options) *Model {
	options.Progress = orQuiet(options.Progress)
	open := func() (*device.Device, error) { return openDevice(options.Device, options.Progress) }
	return &Model{stored: stored, options: options, device: sync.OnceValues(open)}
}

// Config returns the model's architecture and settings.
func (m *Model) Config() arch.Model { return m.stored.Config }

// Tokenizer returns the model's tokenizer.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.stored.Tokenizer }

// Save writes the model as a model folder. The folder must be new or empty.
func (m *Model) Save(dir string) error { return m.stored.SaveNew(dir) }
