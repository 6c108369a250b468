package layers_test

import (
	"fmt"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
)

// show computes one node on the CPU and prints it.
func show(build func(g *Graph) *Node) {
	fmt.Printf("%.2f\n", MustExecOnce(backend, build).Value())
}

func ExampleLinear() {
	show(func(g *Graph) *Node {
		weight := Const(g, [][]float32{{1, 0}, {0, 1}, {1, 1}}) // [out 3, in 2]
		return layers.Linear(Const(g, [][]float32{{2, 5}}), weight)
	})
	// Output: [[2.00 5.00 7.00]]
}

func ExampleEmbed() {
	show(func(g *Graph) *Node {
		return layers.Embed(Const(g, [][]float32{{1, 2}, {3, 4}}), Const(g, []int32{1, 1, 0}), dtypes.Float32)
	})
	// Output: [[3.00 4.00] [3.00 4.00] [1.00 2.00]]
}

func ExampleRMSNorm() {
	show(func(g *Graph) *Node {
		return layers.RMSNorm(Const(g, [][]float32{{1, 7}}), Const(g, []float32{1, 10}))
	})
	// Output: [[0.20 14.00]]
}

// The one pair of a head of size 2 turns by a radian at each position.
func ExampleRoPE() {
	show(func(g *Graph) *Node {
		x := Reshape(Const(g, []float32{1, 0, 1, 0}), 1, 2, 1, 2) // [batch, time, heads, size]
		return Reshape(layers.RoPE(x, layers.NewRotation(Const(g, []int32{0, 1}), 2)), 2, 2)
	})
	// Output: [[1.00 0.00] [0.54 0.84]]
}

// With equal scores, each token gets the mean of its document's values so far.
func ExampleAttention() {
	show(func(g *Graph) *Node {
		v := Reshape(Const(g, []float32{2, 4, 10, 20}), 1, 4, 1, 1)
		return Reshape(layers.Attention(ZerosLike(v), ZerosLike(v), v, Const(g, [][]int32{{0, 0, 1, 1}})), 4)
	})
	// Output: [2.00 3.00 10.00 15.00]
}

// The taps (−1, 1) take the difference from the token before.
func ExampleCausalConv() {
	show(func(g *Graph) *Node {
		x := Reshape(Const(g, []float32{1, 4, 9, 16}), 1, 4, 1)
		return Reshape(layers.CausalConv(x, Const(g, [][]float32{{-1, 1}}), nil), 4)
	})
	// Output: [1.00 3.00 5.00 7.00]
}

func ExampleIntentGate() {
	show(func(g *Graph) *Node {
		y, _ := layers.IntentGate(Const(g, []float32{-20, 0, 20}), Const(g, []float32{8, 8, 8}))
		return y
	})
	// Output: [0.00 4.00 8.00]
}

// The gate looks one token back, so only the token after a 10 gets through.
func ExampleHydraMLP() {
	show(func(g *Graph) *Node {
		x, one := Reshape(Const(g, []float32{10, 0.5, 0}), 1, 3, 1), Const(g, [][]float32{{1}})
		y, _ := layers.HydraMLP(x, layers.CausalConv(x, Const(g, [][]float32{{1, 0}}), nil), one, one, one)
		return Reshape(y, 3)
	})
	// Output: [0.00 5.00 0.00]
}

// Half a turn for each unit is one whole wave from −1 to 1.
func ExampleWaves() {
	for _, basis := range []layers.Basis{layers.Triangle, layers.Sine} {
		show(func(g *Graph) *Node {
			axis := layers.Axis{Frequency: Const(g, []float32{0.5}), Phase: Const(g, []float32{0.625})}
			return Reshape(layers.Waves(basis, axis, layers.Grid(g, 5)), 5)
		})
	}
	// Output:
	// [-0.50 0.50 0.50 -0.50 -0.50]
	// [0.71 0.71 -0.71 -0.71 0.71]
}

// Multiplying the identity shows the matrix, here at the first and the last of two passes.
func ExampleDeltaLinear() {
	for pass := range 2 {
		show(func(g *Graph) *Node {
			wave := layers.Axis{Frequency: Const(g, []float32{0.25}), Phase: Const(g, []float32{0.25})} // from −1 up to 1
			surface := layers.Surface{Basis: layers.Triangle, Amplitude: Const(g, []float32{0.1}), Row: wave, Column: wave, Depth: wave}
			identity := Const(g, [][]float32{{1, 0}, {0, 1}})
			matrix := layers.NewDeltaMatrix(identity, surface.Sample(surface.Row, 2), surface.Sample(surface.Column, 2))
			return layers.DeltaLinear(identity, matrix, Slice(surface.Scales(layers.Grid(g, 2)), AxisElem(pass)))
		})
	}
	// Output:
	// [[0.90 0.10] [0.10 0.90]]
	// [[1.10 -0.10] [-0.10 1.10]]
}

// Each of a head's 16 rows keeps half of its past, until a new document starts.
func ExampleTrack() {
	show(func(g *Graph) *Node {
		value := Ones(g, shapes.Make(dtypes.Float32, 1, 4, layers.TrackerHeadSize))
		out, _ := layers.Track(value, MulScalar(value, 0.5), Const(g, [][]int32{{0, 0, 0, 1}}), nil)
		return Reshape(SliceAxis(out, 2, AxisElem(0)), 4)
	})
	// Output: [16.00 24.00 28.00 16.00]
}

// A model that knows nothing spreads its bets: over 4 tokens it loses ln 4.
func ExampleCrossEntropy() {
	show(func(g *Graph) *Node {
		hidden, head := Zeros(g, shapes.Make(dtypes.Float32, 1, 3, 8)), Ones(g, shapes.Make(dtypes.Float32, 4, 8))
		return layers.CrossEntropy(hidden, head, Const(g, [][]int32{{0, 3, 1}}), 0)
	})
	// Output: 1.39
}

func ExampleDropout() {
	show(func(g *Graph) *Node {
		x := layers.Dropout(Ones(g, shapes.Make(dtypes.Float32, 1, 100000)), 0.2, Const(g, []uint32{7}))
		return Stack([]*Node{ReduceAllMin(x), ReduceAllMax(x), ReduceAllMean(x)}, 0)
	})
	// Output: [0.00 1.25 1.00]
}

func ExampleRecompute() {
	show(func(g *Graph) *Node {
		x := Const(g, []float32{1, 2})
		cubes := layers.Recompute(x, func(x *Node) *Node { return Mul(x, Square(x)) })
		return autodiff.Gradient(ReduceAllSum(cubes), x)[0]
	})
	// Output: [3.00 12.00]
}

// A looped layer: both uses of w count toward its gradient.
func ExampleReuse() {
	show(func(g *Graph) *Node {
		x, w := Const(g, [][]float32{{1}}), Const(g, [][]float32{{3}})
		for layer, pass := w, 0; pass < 2; pass++ {
			x = layers.AddResidual(x, layers.Linear(x, layer))
			layer = layers.Reuse(layer)
		}
		return autodiff.Gradient(ReduceAllSum(x), w)[0] // of (1 + w)²
	})
	// Output: [[8.00]]
}

func ExampleUnstack() {
	show(func(g *Graph) *Node { return layers.Unstack(Const(g, [][]float32{{1, 2}, {3, 4}}))[1] })
	// Output: [3.00 4.00]
}

func ExamplePadHeads() {
	show(func(g *Graph) *Node { return layers.PadHeads(Const(g, []float32{1, 2, 3, 4}), 2, 1) })
	// Output: [1.00 2.00 0.00 3.00 4.00 0.00]
}

// Rounding has no useful gradient, so it passes on that of its result.
func ExampleWithGradient() {
	show(func(g *Graph) *Node {
		x := Const(g, []float32{1.2, 2.9})
		rounded := layers.WithGradient(Round(x), []*Node{x}, func(dy *Node) []*Node { return []*Node{dy} })
		return autodiff.Gradient(ReduceAllSum(Square(rounded)), x)[0]
	})
	// Output: [2.00 6.00]
}

// Without a surface it is a plain product, here of the normed row (1, 7) / 5.
func ExampleNormedDeltaLinear() {
	show(func(g *Graph) *Node {
		return layers.NormedDeltaLinear(Const(g, [][]float32{{1, 7}}), nil, layers.NewDeltaMatrix(Const(g, [][]float32{{1, 1}}), nil, nil), nil)
	})
	// Output: [[1.60]]
}
