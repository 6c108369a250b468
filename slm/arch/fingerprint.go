package arch

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"regexp"

	"github.com/gomlx/compute"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// address matches a pointer in a node's description, which differs from one run of a program to the next.
var address = regexp.MustCompile(`0x[0-9a-f]+`)

// Fingerprint hashes what m's code does in training: its weights with a sample of their first values, and the
// graph of its forward and backward pass with every constant. Comments and names of variables do not count.
func Fingerprint(m Model) (string, error) {
	weights, err := Weights(m)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	g := graph.NewGraph(tappedBackend{gobackend.GetBackend(), hash}, m.Architecture())
	defer g.Finalize()
	err = exceptions.TryCatch[error](func() {
		nodes := map[string]*graph.Node{}
		var trained []*graph.Node
		for _, w := range weights {
			fmt.Fprintln(hash, w.Name, w.Shape, w.Group, w.Embedding, w.Frozen, w.Output)
			_ = binary.Write(hash, binary.LittleEndian, w.sample()) // a hash takes any write
			if nodes[w.Name] = graph.Parameter(g, w.Name, shapes.Make(dtypes.Float32, w.Shape...)); !w.Frozen {
				trained = append(trained, nodes[w.Name])
			}
		}
		rows := shapes.Make(dtypes.Int32, 2, m.Dimensions().Context)
		p := Pass{DType: dtypes.Float32, Lookup: func(w Weight) *graph.Node { return nodes[w.Name] }}
		p.DropoutKeys = graph.Parameter(g, "dropout keys", shapes.Make(dtypes.Uint32, 2))
		if _, separates := m.(Packer); separates {
			p.Docs = graph.Parameter(g, "document numbers", rows)
		}
		hidden, head := m.Forward(p, graph.Parameter(g, "token ids", rows))
		autodiff.Gradient(graph.Add(graph.ReduceAllSum(hidden), graph.ReduceAllSum(head)), trained...)
	})
	if err != nil {
		return "", fmt.Errorf("the forward or backward pass of %s: %w", m.Architecture(), err)
	}
	for _, node := range g.Nodes() {
		fmt.Fprintln(hash, address.ReplaceAllString(node.String(), ""))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

// sample draws first values from all over w. Drawing them all would take seconds for a large model.
func (w Weight) sample() []float64 {
	const most = 1 << 12
	random, size := rand.New(rand.NewPCG(0, 0)), w.Size()
	values := make([]float64, min(size, most))
	for i := range values {
		at := i
		if i >= most/2 && size > most {
			at = random.IntN(size)
		}
		values[i] = w.Init(random, w.Shape, at)
	}
	return values
}

// A graph forgets the values of its larger constants, so these three catch them on their way to the backend.
type (
	tappedBackend struct {
		compute.Backend
		constants io.Writer
	}
	tappedBuilder struct {
		compute.Builder
		constants io.Writer
	}
	tappedFunction struct {
		compute.Function
		constants io.Writer
	}
)

func (b tappedBackend) Builder(name string) compute.Builder {
	return tappedBuilder{b.Backend.Builder(name), b.constants}
}

func (b tappedBuilder) Main() compute.Function { return tappedFunction{b.Builder.Main(), b.constants} }

func (f tappedFunction) Constant(flat any, dimensions ...int) (compute.Value, error) {
	if binary.Write(f.constants, binary.LittleEndian, flat) != nil { // ints, which have no fixed size
		fmt.Fprintln(f.constants, flat)
	}
	return f.Function.Constant(flat, dimensions...)
}

// ConstantFromBuffer declines, upon which GoMLX calls Constant.
func (tappedFunction) ConstantFromBuffer(compute.Buffer, bool) (compute.Value, error) {
	return nil, compute.ErrNotImplemented
}
