// Package decode runs a trained model: it scores tokens, and generates them
// from the memory that the model's one forward pass keeps between calls.
package decode

import (
	"context"
	"fmt"
	"sync"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// NoEnd is the EndOfText of a vocabulary that has none.
const NoEnd = -1

// Setup says what an Engine runs, and how.
type Setup struct {
	Model     arch.Model
	Weights   tensor.Set
	EndOfText int32
	Device    *device.Device
	// Matrices is what the matrices are rounded to: float32, bfloat16 or int8.
	Matrices dtypes.DType
}

// Engine is a model made ready on a device. It is safe for concurrent use.
type Engine struct {
	Setup
	weights     *weights
	activations dtypes.DType
	stride      int // the most tokens that one call makes for each row

	mutex    sync.Mutex
	programs map[any]*program
}

// gpuStride spreads the milliseconds that a call leaves a GPU idle over many tokens.
const gpuStride = 128

// New prepares the weights. Programs are compiled when they are first needed.
func New(ctx context.Context, s Setup) (*Engine, error) {
	e := &Engine{Setup: s, activations: dtypes.Float32, stride: 1, programs: map[any]*program{}}
	if s.Device.Kind == device.CUDA {
		e.stride = gpuStride
		if s.Matrices == dtypes.BFloat16 {
			e.activations = dtypes.BFloat16
		}
	}
	var err error
	if e.weights, err = prepare(ctx, s); err != nil {
		return nil, err
	}
	return e, nil
}

// Free releases the programs and the weights. No call may be running.
func (e *Engine) Free() {
	for _, p := range e.programs {
		if <-p.compiled; p.err == nil {
			p.Free()
		}
	}
	e.weights.free()
}

// program is a graph that is compiled in the background.
type program struct {
	*device.Program
	err      error
	compiled chan struct{}
}

// compile starts to compile the program with the given key, unless that was
// done before. Its first parameters are e.weights.buffers.
func (e *Engine) compile(name string, key any, build func(g *graph.Graph, p arch.Pass) []*graph.Node) *program {
	e.mutex.Lock()
	defer e.mutex.Unlock()
	p, known := e.programs[key]
	if !known {
		p = &program{compiled: make(chan struct{})}
		e.programs[key] = p
		go func() { // later calls need it even if this one is cancelled
			defer close(p.compiled)
			p.Program, p.err = e.Device.Compile(context.Background(), name, func(g *graph.Graph) []*graph.Node {
				return build(g, e.weights.pass(g, e.activations))
			})
		}()
	}
	return p
}

func (p *program) wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-p.compiled:
		if p.err != nil {
			return p.err
		}
	}
	return ctx.Err()
}

// boundary is the token that ends a document for this model, or NoEnd.
func (e *Engine) boundary() int32 {
	if _, separates := e.Model.(arch.Packer); separates {
		return e.EndOfText
	}
	return NoEnd
}

// pack lays rows out as tokens and document numbers [len(rows), length], filled up on the left or the right.
func (e *Engine) pack(rows [][]int32, length int, fillLeft bool) (tokens, docs tensor.Tensor) {
	ids, numbers, boundary := make([]int32, len(rows)*length), make([]int32, len(rows)*length), e.boundary()
	for i := range numbers {
		numbers[i] = arch.Padding
	}
	for i, row := range rows {
		at, doc := i*length, int32(0)
		if fillLeft {
			at += length - len(row)
		}
		for j, token := range row {
			if ids[at+j], numbers[at+j] = token, doc; token == boundary {
				doc++
			}
		}
	}
	return tensor.Of(ids, len(rows), length), tensor.Of(numbers, len(rows), length)
}

// whole is a forward pass that keeps no memory, as in training.
func (e *Engine) whole(p arch.Pass, tokens, docs *graph.Node) (hidden, head *graph.Node) {
	if _, separates := e.Model.(arch.Packer); separates {
		p.Docs = docs
	}
	return e.Model.Forward(p, tokens)
}

// bucket rounds a length up, so that few shapes are compiled. On a GPU compiling
// is slow and padding is cheap, and on the CPU it is the other way round.
func (e *Engine) bucket(length int) int {
	if e.Device.Kind == device.CUDA {
		size := 128
		for size < length {
			size *= 2
		}
		return size
	}
	step := 8
	for 8*step < length {
		step *= 2
	}
	return (length + step - 1) / step * step
}

// mostTokens bounds the memory of a window, whatever context a config claims.
const mostTokens = 1 << 14

// CheckWindow returns an error if that many tokens are too many to read at once.
func CheckWindow(tokens int) error {
	if tokens > mostTokens {
		return fmt.Errorf("the model would read %d tokens at once, and the limit is %d; lower the context in its config.json", tokens, mostTokens)
	}
	return nil
}

// padded is the length to which rows are filled up.
func (e *Engine) padded(rows [][]int32) int {
	return min(e.bucket(longest(rows)), e.Model.Dimensions().Context)
}

func longest(rows [][]int32) (length int) {
	for _, row := range rows {
		length = max(length, len(row))
	}
	return length
}
