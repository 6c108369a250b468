package layers_test

import (
	"math"
	"math/rand/v2"

	"github.com/gomlx/compute/gobackend"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/core/tensors"
)

// backend is the Go backend, set as the package documentation advises.
var backend, _ = gobackend.New("ops_sequential")

// run builds a graph on the CPU and returns its results.
func run(build func(g *Graph) []*Node) []*tensors.Tensor {
	return MustExecOnceN(backend, build)
}

func floats(t *tensors.Tensor) []float32 { return tensors.MustCopyFlatData[float32](t) }

// uniform returns seeded values in [low, high).
func uniform(seed uint64, low, high float32, dimensions ...int) *tensors.Tensor {
	random, t := rand.New(rand.NewPCG(seed, 0)), tensors.FromScalarAndDimensions(float32(0), dimensions...)
	tensors.MustMutableFlatData(t, func(values []float32) {
		for i := range values {
			values[i] = low + (high-low)*random.Float32()
		}
	})
	return t
}

// near reports whether every value is within tolerance of the wanted one.
func near(got, want []float32, tolerance float64) bool {
	for i := range want {
		if !(math.Abs(float64(got[i]-want[i])) <= tolerance) {
			return false
		}
	}
	return len(got) == len(want)
}
