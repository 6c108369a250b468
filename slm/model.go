package slm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/internal/decode"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/neon"
)

// Options say how to run a loaded model. The zero value is the default.
type Options struct {
	// Device is "auto", "cpu" or "cuda".
	Device string
	// DType is "auto", "fp32", "bf16" or "int8": what the matrices are rounded to
	// for speed. Auto rounds nothing on the CPU, and is bf16 on CUDA.
	DType string
	// Architectures are a program's own models, which Load then knows beside the
	// built-in ones. Their settings come from the folder.
	Architectures []arch.Model
	// Progress hears which device is used, and how long calls are getting on.
	Progress Progress
}

// precisions are the values of Options.DType.
var precisions = map[string]dtypes.DType{device.Auto: dtypes.InvalidDType, "fp32": dtypes.Float32, "bf16": dtypes.BFloat16, "int8": dtypes.Int8}

func (o Options) precision() (dtypes.DType, error) {
	dtype, known := precisions[strings.ToLower(cmp.Or(o.DType, device.Auto))]
	switch {
	case !known:
		return dtype, fmt.Errorf("dtype is %q; it must be auto, fp32, bf16 or int8", o.DType)
	case dtype == dtypes.Int8 && strings.EqualFold(o.Device, device.CUDA):
		return dtype, errors.New("int8 runs on the CPU only; use the device cpu, or the dtype bf16")
	}
	return dtype, nil
}

func (o Options) precisionOn(d *device.Device) (dtypes.DType, error) {
	if dtype, err := o.precision(); err != nil || dtype != dtypes.InvalidDType {
		return dtype, err
	}
	return d.Precision(device.Auto)
}

func (o Options) open() (*device.Device, error) {
	dtype, err := o.precision()
	if err != nil {
		return nil, err
	}
	if dtype == dtypes.Int8 && strings.EqualFold(cmp.Or(o.Device, device.Auto), device.Auto) {
		o.Device = device.CPU
	}
	return openDevice(o.Device, orQuiet(o.Progress))
}

// Model is an architecture with its weights and tokenizer. It is safe for concurrent use.
type Model struct {
	stored  modelfile.Model
	options Options
	device  func() (*device.Device, error) // opened on first use, since that takes seconds on a GPU

	mutex        sync.Mutex
	running      *decode.Engine // made on first use
	cacheIsRight *bool          // for a user's own architecture, once it is known
}

// Load reads a model folder or a run folder. It takes at most one Options.
func Load(dir string, options ...Options) (*Model, error) { return load(os.ReadFile, dir, options) }

// LoadFS is Load for a model folder in a file system, such as one embedded in the program.
func LoadFS(files fs.FS, dir string, options ...Options) (*Model, error) {
	return load(func(path string) ([]byte, error) { return fs.ReadFile(files, filepath.ToSlash(path)) }, dir, options)
}

func load(files modelfile.Reader, dir string, options []Options) (*Model, error) {
	o, err := onlyOptions(options)
	if err != nil {
		return nil, err
	}
	stored, err := files.Load(dir, architectures(o.Architectures...))
	if err != nil {
		return nil, err
	}
	return newModel(stored, o), nil
}

func onlyOptions(options []Options) (o Options, err error) {
	if len(options) > 1 {
		return o, fmt.Errorf("there are %d Options; give at most one", len(options))
	} else if len(options) == 1 {
		o = options[0]
	}
	_, err = o.precision()
	return o, err
}

func architectures(own ...arch.Model) []arch.Model {
	return append(own[:len(own):len(own)], neon.Config{}, deltaslm.Config{})
}

func newModel(stored modelfile.Model, options Options) *Model {
	stored.Metadata = nil // it vouches for a run's file, and not for a copy
	options.Progress = orQuiet(options.Progress)
	return &Model{stored: stored, options: options, device: sync.OnceValues(options.open)}
}

// Config returns the model's architecture and settings.
func (m *Model) Config() arch.Model { return m.stored.Config }

// Tokenizer returns the model's tokenizer.
func (m *Model) Tokenizer() *tokenizer.Tokenizer { return m.stored.Tokenizer }

// Save writes the model as a model folder. The folder must be new or empty.
func (m *Model) Save(dir string) error { return m.stored.SaveNew(dir) }

// Close releases the device's memory, which the garbage collector is slow to do.
// No call may be running. A later call makes the model ready again.
func (m *Model) Close() {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.running != nil {
		m.running.Free()
		m.running = nil
	}
}

func (m *Model) engine(ctx context.Context) (*decode.Engine, error) {
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.running != nil {
		return m.running, nil
	}
	setup, err := m.setup()
	if err == nil {
		m.running, err = decode.New(ctx, setup)
	}
	return m.running, err
}

func (m *Model) setup() (s decode.Setup, err error) {
	s = decode.Setup{Model: m.stored.Config, Weights: m.stored.Weights, EndOfText: decode.NoEnd}
	if end, ok := m.stored.Tokenizer.EndOfText(); ok {
		s.EndOfText = end
	}
	if s.Device, err = m.device(); err == nil {
		s.Matrices, err = m.options.precisionOn(s.Device)
	}
	return s, err
}

// needsWholePasses reports whether a cache would give this model wrong text.
func (m *Model) needsWholePasses(ctx context.Context, e *decode.Engine) (bool, error) {
	switch m.stored.Config.(type) {
	case neon.Config, deltaslm.Config:
		return false, nil
	}
	m.mutex.Lock()
	defer m.mutex.Unlock()
	if m.cacheIsRight == nil {
		right, err := decode.CacheIsRight(ctx, e.Setup)
		if err != nil {
			return false, err
		}
		if m.cacheIsRight = &right; !right {
			m.options.Progress.Note(m.stored.Config.Architecture() + " generates slowly, without a cache; for one, look back in time only through arch.Pass's Positions, Rotation, Attend, Conv and Track")
		}
	}
	return !*m.cacheIsRight, nil
}
