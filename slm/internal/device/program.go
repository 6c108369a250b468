package device

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"

	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/xlaplugin"
)

// ErrOutOfMemory marks an error as the device's memory running out.
var ErrOutOfMemory = errors.New("the device ran out of memory")

// Program is a compiled graph.
type Program struct {
	device *Device
	graph  *graph.Graph
	usesUp []bool // for each input
}

// State is Parameter for an input that a call uses up: its memory becomes the
// result at the given place, which has its shape. That saves a copy of it.
func (d *Device) State(g *graph.Graph, result int, shape shapes.Shape) *graph.Node {
	return d.Parameter(g, xlaplugin.Alias(result), shape)
}

// Compile traces build, whose graph.Parameter calls give the inputs in order,
// and compiles its outputs. If ctx ends first it returns at once.
func (d *Device) Compile(ctx context.Context, name string, build func(g *graph.Graph) []*graph.Node) (*Program, error) {
	g := graph.NewGraph(d.Backend, name)
	if err := Await(ctx, func() error { return d.compile(g, build) }); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("compiling %s: %w", name, err)
	}
	p := &Program{d, g, make([]bool, g.NumParameters())}
	for i := range p.usesUp {
		p.usesUp[i] = xlaplugin.IsAlias(g.GetParameterByHandle(graph.ParameterHandle(i)).GetParameterName())
	}
	return p, nil
}

// Await is Try for work that cannot be interrupted: if ctx ends first, it returns and leaves f running.
func Await(ctx context.Context, f func() error) error {
	done := make(chan error, 1)
	go func() { done <- Try(f) }()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case err := <-done:
		return err
	}
}

// SelfTest compiles and runs a small computation, and checks its result.
func (d *Device) SelfTest(ctx context.Context) error {
	x := tensor.Of([]float32{1, 2, 3, 4}, 2, 2)
	p, err := d.Compile(ctx, "a self-test", func(g *graph.Graph) []*graph.Node {
		x := graph.Parameter(g, "x", x.Shape)
		return []*graph.Node{graph.ReduceAllSum(graph.MatMul(x, x))}
	})
	if err != nil {
		return err
	}
	defer p.Free()
	results, err := p.Fetch(nil, x)
	if err == nil && results[0].Floats()[0] != 54 {
		err = fmt.Errorf("a self-test gave %v in place of 54", results[0].Floats()[0])
	}
	return err
}

// Run calls the program on buffers, followed by tensors from the host. It leaves
// the buffers alone but for those declared by State, which are gone even after
// an error. The caller frees the results.
func (p *Program) Run(buffers []compute.Buffer, fromHost ...tensor.Tensor) (results []compute.Buffer, err error) {
	for i, buffer := range buffers {
		if p.usesUp[i] {
			defer Free(buffer)
		}
	}
	uploaded, err := p.device.Upload(fromHost...)
	if err != nil {
		return nil, err
	}
	defer Free(uploaded...)
	inputs := p.device.byDevice(slices.Concat(buffers, uploaded))
	if results, err = p.call(inputs); err != nil {
		return nil, err
	}
	return p.device.joined(results), nil
}

func (p *Program) call(inputs []compute.Buffer) (results []compute.Buffer, err error) {
	err = Try(func() error {
		for _, output := range p.graph.RunWithBuffers(inputs, slices.Repeat(p.usesUp, p.device.Count()), 0) {
			owner, err := output.Backend() // not p's own, where a test has wrapped that
			if err != nil {
				return err
			}
			holder, err := output.Device()
			if err != nil {
				return err
			}
			buffer, err := output.DonateBuffer(owner, holder)
			if err != nil {
				return err
			}
			results = append(results, buffer)
		}
		return nil
	})
	return results, err
}

// Fetch is Run for results that are all wanted on the host.
func (p *Program) Fetch(buffers []compute.Buffer, fromHost ...tensor.Tensor) ([]tensor.Tensor, error) {
	results, err := p.Run(buffers, fromHost...)
	if err != nil {
		return nil, err
	}
	defer Free(results...)
	return Download(results...)
}

// Free releases the program.
func (p *Program) Free() { p.graph.Finalize() }

// Upload copies tensors to the device.
func (d *Device) Upload(tensors ...tensor.Tensor) ([]compute.Buffer, error) {
	return d.upload(tensors, func(t tensor.Tensor, _ int) tensor.Tensor { return t })
}

func (d *Device) upload(tensors []tensor.Tensor, share func(t tensor.Tensor, device int) tensor.Tensor) ([]compute.Buffer, error) {
	var buffers []compute.Buffer
	for device := range d.Count() {
		for _, t := range tensors {
			t = share(t, device)
			buffer, err := d.Backend.BufferFromFlatData(compute.DeviceNum(device), t.Flat(), t.Shape)
			if err != nil {
				Free(buffers...)
				return nil, classify(err)
			}
			buffers = append(buffers, buffer)
		}
	}
	return d.joined(buffers), nil
}

// Download copies buffers to the host. It may run beside a program that reads them.
func Download(buffers ...compute.Buffer) ([]tensor.Tensor, error) {
	tensors := make([]tensor.Tensor, len(buffers))
	for i, buffer := range buffers {
		shape, err := buffer.Shape()
		if err == nil {
			tensors[i] = tensor.Zeros(shape)
			err = buffer.ToFlatData(tensors[i].Flat())
		}
		if err != nil {
			return nil, classify(err)
		}
	}
	return tensors, nil
}

// Free releases buffers now; the garbage collector does not feel a device's memory.
func Free(buffers ...compute.Buffer) {
	for _, buffer := range buffers {
		_ = buffer.Finalize() // fails only for one that is already gone
	}
}

// Try runs f and turns a panic, which is how GoMLX reports errors, into an error.
func Try(f func() error) (err error) {
	switch thrown := exceptions.Try(func() { err = f() }).(type) {
	case nil:
	case error:
		err = thrown
	default:
		err = fmt.Errorf("%v", thrown)
	}
	return classify(err)
}

// TryValue is [Try] for a function with a result.
func TryValue[T any](f func() (T, error)) (value T, err error) {
	err = Try(func() error {
		value, err = f()
		return err
	})
	return value, err
}

func classify(err error) error {
	if err == nil || errors.Is(err, ErrOutOfMemory) {
		return err
	}
	text := strings.ToLower(err.Error())
	if at := strings.Index(text, "out of memory"); at >= 0 {
		detail, _, _ := strings.Cut(err.Error()[at:], "\n")
		return fmt.Errorf("%w (%s)", ErrOutOfMemory, detail)
	}
	return err
}
