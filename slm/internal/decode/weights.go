package decode

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
	"github.com/gomlx/gomlx/ml/model"
	"golang.org/x/sync/errgroup"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// weights are the tensors that a forward pass reads, on the device: stored
// weights, and the results of arch.Derived in place of the weights behind them.
type weights struct {
	names   []string
	parts   map[string][]part // for each name its values, and with int8 its scales
	derived map[string]any    // what each call of arch.Derived returned, in another graph

	buffers []compute.Buffer // on a GPU, the first parameters of every program
	store   *model.Store     // on the CPU, constants, which it packs once for all programs
	mutex   sync.Mutex       // guards store
}

type part struct {
	shape    shapes.Shape
	constant *model.Variable
}

func prepare(ctx context.Context, s Setup) (*weights, error) {
	w := &weights{parts: map[string][]part{}, derived: map[string]any{}, store: model.NewStore().WithVariableAsConst(true)}
	if err := s.Weights.CheckFinite(); err != nil {
		return nil, err
	}
	read, err := w.derive(ctx, s)
	if err != nil {
		return nil, err
	}
	w.names = slices.Sorted(maps.Keys(read))
	rounded := make([][]tensor.Tensor, len(w.names))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, name := range w.names {
		group.Go(func() error {
			rounded[i] = round(read[name], s.Matrices)
			return ctx.Err()
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, name := range w.names {
		for _, t := range rounded[i] {
			if err := w.add(s.Device, name, t); err != nil {
				w.free()
				return nil, err
			}
		}
	}
	return w, nil
}

// derive traces the model once, on the CPU, and returns every tensor that it reads outside arch.Derived.
func (w *weights) derive(ctx context.Context, s Setup) (tensor.Set, error) {
	cpu, err := device.Open(device.CPU)
	if err != nil {
		return nil, err
	}
	read := tensor.Set{}
	var inputs []tensor.Tensor
	var results []string
	program, err := cpu.Compile(ctx, "the derived weights", func(g *graph.Graph) (outputs []*graph.Node) {
		deriving, p := false, arch.Pass{DType: dtypes.Float32}
		p.Lookup = func(spec arch.Weight) *graph.Node {
			stored, shape := s.Weights[spec.Name], shapes.Make(dtypes.Float32, spec.Shape...)
			if !deriving {
				read[spec.Name] = stored
				return graph.Zeros(g, shape)
			}
			inputs = append(inputs, stored.As(dtypes.Float32))
			return graph.Parameter(g, fmt.Sprint("input", len(inputs)), shape)
		}
		p.Keep = func(name string, derive func() any) any {
			if deriving {
				return derive()
			}
			if _, known := w.derived[name]; !known {
				deriving = true
				w.derived[name] = mapDerived(name, derive(), func(name string, node *graph.Node) *graph.Node {
					results, outputs = append(results, name), append(outputs, node)
					return node
				})
				deriving = false
			}
			return w.derived[name]
		}
		s.Model.Forward(p, graph.Zeros(g, shapes.Make(dtypes.Int32, 1, 1)))
		return append(outputs, graph.ScalarZero(g, dtypes.Float32)) // a graph needs an output
	})
	if err != nil {
		return nil, err
	}
	defer program.Free()
	values, err := program.Fetch(nil, inputs...)
	if err != nil {
		return nil, err
	}
	for i, name := range results {
		read[name] = values[i]
	}
	return read, nil
}

// mapDerived passes each node of a result of arch.Derived through f, with a name of its own.
func mapDerived(name string, value any, f func(name string, node *graph.Node) *graph.Node) any {
	count := 0
	return layers.MapWeights(value, func(node *graph.Node) *graph.Node {
		count++
		return f(fmt.Sprint(name, "#", count), node)
	})
}

// round returns a matrix in the given type. Gains, taps and other thin tensors stay in float32.
func round(t tensor.Tensor, dtype dtypes.DType) []tensor.Tensor {
	switch {
	case t.Shape.Rank() != 2 || min(t.Shape.Dim(0), t.Shape.Dim(1)) < tensor.BlockSize:
		return []tensor.Tensor{t.As(dtypes.Float32)}
	case dtype == dtypes.Int8 && t.Shape.Dim(1)%tensor.BlockSize != 0:
		// One scale for a whole row would also serve a surface's waves, which dwarf the base beside them.
		return []tensor.Tensor{t.As(dtypes.BFloat16)}
	case dtype == dtypes.Int8:
		values, scales := t.Quantize()
		return []tensor.Tensor{values, scales.As(dtypes.Float32)}
	}
	return []tensor.Tensor{t.As(dtype)}
}

func (w *weights) add(d *device.Device, name string, t tensor.Tensor) error {
	added := part{shape: t.Shape}
	if d.Kind == device.CUDA {
		uploaded, err := d.Upload(t)
		if err != nil {
			return err
		}
		w.buffers = append(w.buffers, uploaded...)
	} else {
		value, err := tensors.FromRaw(nil, 0, t.Shape, t.Data)
		if err != nil {
			return err
		}
		if added.constant, err = w.store.CreateVariable(fmt.Sprint("/weight", w.store.NumVariables()), value); err != nil {
			return err
		}
	}
	w.parts[name] = append(w.parts[name], added)
	return nil
}

// pass puts the weights into g, and returns a Pass that reads them.
func (w *weights) pass(g *graph.Graph, activations dtypes.DType) arch.Pass {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	model.SetStore(g, w.store)
	nodes := map[string]*graph.Node{}
	for _, name := range w.names {
		var parts [2]*graph.Node
		for i, p := range w.parts[name] {
			if p.constant != nil {
				parts[i] = p.constant.NodeValue(g)
			} else {
				parts[i] = graph.Parameter(g, fmt.Sprint("weight", g.NumParameters()), p.shape)
			}
		}
		if nodes[name] = parts[0]; parts[0].DType() != dtypes.Float32 {
			nodes[name] = layers.Narrow{Values: parts[0], Scales: parts[1]}.Matrix()
		}
	}
	return w.reading(nodes, activations)
}

func (w *weights) reading(nodes map[string]*graph.Node, activations dtypes.DType) arch.Pass {
	return arch.Pass{
		DType:  activations,
		Lookup: func(spec arch.Weight) *graph.Node { return nodes[spec.Name] },
		Keep: func(name string, _ func() any) any {
			return mapDerived(name, w.derived[name], func(name string, _ *graph.Node) *graph.Node { return nodes[name] })
		},
	}
}

func (w *weights) free() {
	device.Free(w.buffers...)
	w.store.Finalize()
}

// BytesPerStep is the size of the matrices, each as often as one token is multiplied by it.
func (e *Engine) BytesPerStep() (size int64) {
	g := graph.NewGraph(gobackend.GetBackend(), "counting")
	defer g.Finalize()
	nodes, sizes := map[string]*graph.Node{}, map[graph.NodeId]int64{}
	for name, parts := range e.weights.parts {
		nodes[name] = graph.Parameter(g, name, shapes.Make(dtypes.Float32, parts[0].shape.Dimensions...))
		for _, p := range parts {
			sizes[nodes[name].Id()] += p.shape.ByteSize()
		}
	}
	layers.Linear(e.Model.Forward(e.weights.reading(nodes, dtypes.Float32), graph.Zeros(g, shapes.Make(dtypes.Int32, 1, 1))))
	for _, node := range g.Nodes() {
		if node.Type() == graph.NodeTypeFusedDense {
			size += sizes[node.Inputs()[1].Id()]
		}
	}
	return size
}
