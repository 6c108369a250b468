package arch

import (
	"fmt"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// BaseGroup is the optimizer group of weights that name no other.
const BaseGroup = "base"

// Weight describes one named tensor of a model.
type Weight struct {
	Name  string
	Shape []int
	Init  Init
	Group string // the optimizer group, which sets its rate and decay

	Embedding bool // a table of tokens, which Muon leaves to AdamW
	Frozen    bool // has no gradient and no optimizer state
	Output    bool // ends a residual branch, so it is zero in a layer added by growth
}

// Size is the number of values in w.
func (w Weight) Size() int { return shapes.Make(dtypes.Float32, w.Shape...).Size() }

// Initial returns w's first values. They depend on the seed and w's name, and
// not on what other weights the model has.
func (w Weight) Initial(seed uint64) []float32 {
	random, values := rand.New(rand.NewPCG(seed, hashName(w.Name))), make([]float32, w.Size())
	for i := range values {
		values[i] = float32(w.Init(random, w.Shape, i))
	}
	return values
}

func hashName(name string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(name))
	return hash.Sum64()
}

// Init draws the first value of element i, in row-major order, of a weight with the given shape.
type Init func(random *rand.Rand, shape []int, i int) float64

// Constant starts every element at value.
func Constant(value float64) Init {
	return func(*rand.Rand, []int, int) float64 { return value }
}

// Uniform draws evenly from [low, high).
func Uniform(low, high float64) Init {
	return func(random *rand.Rand, _ []int, _ int) float64 { return low + (high-low)*random.Float64() }
}

// Normal draws from a normal distribution around 0.
func Normal(deviation float64) Init {
	return func(random *rand.Rand, _ []int, _ int) float64 { return deviation * random.NormFloat64() }
}

// FanIn draws evenly from ±1/√n, where n is the weight's last axis.
func FanIn(random *rand.Rand, shape []int, _ int) float64 {
	return (2*random.Float64() - 1) / math.Sqrt(float64(shape[len(shape)-1]))
}

// Weights checks m and lists its weights, in the order in which it asks for them.
func Weights(m Model) ([]Weight, error) {
	if err := Check(m); err != nil {
		return nil, err
	}
	g := graph.NewGraph(gobackend.GetBackend(), m.Architecture())
	defer g.Finalize()
	var weights []Weight
	nodes := map[string]*graph.Node{}
	declare := func(w Weight) *graph.Node {
		node, seen := nodes[w.Name]
		if !seen {
			node = graph.Parameter(g, w.Name, shapes.Make(dtypes.Float32, w.Shape...))
			nodes[w.Name], weights = node, append(weights, w)
		} else if !slices.Equal(node.Shape().Dimensions, w.Shape) {
			exceptions.Panicf("the weight %s is asked for as both %v and %v", w.Name, node.Shape().Dimensions, w.Shape)
		}
		return node
	}
	err := exceptions.TryCatch[error](func() {
		tokens := graph.Zeros(g, shapes.Make(dtypes.Int32, 1, min(2, m.Dimensions().Context)))
		hidden, head := m.Forward(Pass{DType: dtypes.Float32, Lookup: declare}, tokens)
		if hidden.Rank() != 3 || !slices.Equal(head.Shape().Dimensions, []int{m.Dimensions().Vocab, hidden.Shape().Dim(-1)}) {
			exceptions.Panicf("Forward must return [batch, time, width] and [vocab, width], not %s and %s", hidden.Shape(), head.Shape())
		}
	})
	if err != nil {
		return nil, fmt.Errorf("the forward pass of %s: %w", m.Architecture(), err)
	}
	return weights, nil
}

// Trained is the number of values that training changes.
func Trained(weights []Weight) (count int) {
	for _, w := range weights {
		if !w.Frozen {
			count += w.Size()
		}
	}
	return count
}
