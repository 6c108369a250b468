package device

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/distributed"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/internal/tensor"
)

const meshAxis = "rows"

// Several returns the first count devices of d's kind, working as one. Each holds a copy of every
// buffer and a share of each SplitParameter, and XLA divides the work and adds up the results.
func (d *Device) Several(count int) (*Device, error) {
	if have := d.Backend.NumDevices(); count < 1 || count > have {
		return nil, fmt.Errorf("devices is %d, and there can be from 1 to %d of the kind %s here", count, have, d.Kind)
	} else if count == 1 {
		return d, nil
	}
	several := *d
	mesh, err := distributed.NewDeviceMesh([]int{count}, []string{meshAxis})
	several.mesh = mesh
	return &several, err
}

// Count is the number of devices that d stands for.
func (d *Device) Count() int {
	if d.mesh == nil {
		return 1
	}
	return d.mesh.NumDevices()
}

// whole is the layout of a tensor that no device divides. Where none is given, XLA may pick another.
func (d *Device) whole() *distributed.ShardingSpec {
	if d.mesh == nil {
		return nil
	}
	return distributed.NewReplicatedShardingSpec(d.mesh)
}

// Parameter is graph.Parameter for an input that each device has whole.
func (d *Device) Parameter(g *graph.Graph, name string, shape shapes.Shape) *graph.Node {
	return graph.ShardedParameter(g, name, shape, d.whole())
}

// SplitParameter is graph.Parameter for an input that the devices divide along an axis; see UploadSplit.
func (d *Device) SplitParameter(g *graph.Graph, name string, shape shapes.Shape, axis int) *graph.Node {
	if d.mesh == nil {
		return graph.Parameter(g, name, shape)
	}
	spec := &distributed.ShardingSpec{Mesh: d.mesh, Axes: make([]distributed.AxisSpec, shape.Rank())}
	spec.Axes[axis] = distributed.AxisSpec{meshAxis}
	return graph.ShardedParameter(g, name, shape, spec)
}

// UploadSplit gives each device its share of tensors along an axis, whose size must be a multiple of their number.
func (d *Device) UploadSplit(axis int, tensors ...tensor.Tensor) ([]compute.Buffer, error) {
	return d.upload(tensors, func(t tensor.Tensor, device int) tensor.Tensor { return t.Share(axis, device, d.Count()) })
}

// compile builds g for all of d's devices, each of which gets every result whole.
func (d *Device) compile(g *graph.Graph, build func(*graph.Graph) []*graph.Node) error {
	if d.mesh == nil {
		return g.Compile(build(g)...)
	}
	if err := g.SetAutoSharding(d.mesh); err != nil {
		return err
	}
	outputs := build(g)
	return g.CompileWithSharding(outputs, slices.Repeat([]*distributed.ShardingSpec{d.whole()}, len(outputs)))
}

// spread is a buffer on each of several devices. Reading it gives the first one's.
type spread struct {
	compute.Buffer
	all []compute.Buffer
}

func (s spread) Finalize() error {
	Free(s.all...)
	return nil
}

// byDevice lists what the first device has of the buffers, then the second, and so on, as a call takes them.
func (d *Device) byDevice(buffers []compute.Buffer) (listed []compute.Buffer) {
	if d.mesh == nil {
		return buffers
	}
	for device := range d.Count() {
		for _, buffer := range buffers {
			listed = append(listed, buffer.(spread).all[device])
		}
	}
	return listed
}

// joined undoes byDevice.
func (d *Device) joined(listed []compute.Buffer) []compute.Buffer {
	if d.mesh == nil {
		return listed
	}
	buffers := make([]compute.Buffer, len(listed)/d.Count())
	for i := range buffers {
		s := spread{Buffer: listed[i]}
		for ofDevice := range slices.Chunk(listed, len(buffers)) {
			s.all = append(s.all, ofDevice[i])
		}
		buffers[i] = s
	}
	return buffers
}
