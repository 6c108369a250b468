package layers

import (
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// CausalConv filters each channel of x [batch, time, channels] with its own
// taps [channels, kernel]. The last tap weighs the present token:
//
//	y[t] = Σ_j taps[j] · x[t − (kernel−1) + j]
//
// History [batch, kernel−1, channels] is what came before x, and gets no
// gradient; nil means zeros.
func CausalConv(x, taps, history *Node) *Node {
	if x.Rank() != 3 || taps.Rank() != 2 || dim(taps, 0) != dim(x, 2) {
		exceptions.Panicf("layers.CausalConv: want x [batch, time, channels] and taps [channels, kernel], not %s and %s", x.Shape(), taps.Shape())
	}
	length, kernel := dim(x, 1), dim(taps, 1)
	byTap := ConvertDType(Transpose(taps, 0, 1), wide(x).DType()) // [kernel, channels]
	if kernel == 1 {
		return ConvertDType(Mul(wide(x), InsertAxes(byTap, 0)), x.DType())
	}
	extend := func(x *Node) *Node {
		if history == nil {
			return padded(x, 1, kernel-1, 0)
		}
		return Concatenate([]*Node{history, x}, 1)
	}
	// The gradient is written out. That of graph.Convolve makes two convolutions for
	// each channel, and autodiff of the shifted sums fuses into very slow kernels.
	x = isolated(x)
	return WithGradient(isolated(slide(extend(x), byTap)), []*Node{x, byTap}, func(dy *Node) []*Node {
		dy = isolated(dy)
		extended, dTaps := extend(x), make([]*Node, kernel)
		for j := range dTaps {
			dTaps[j] = ReduceSum(Mul(wide(dy), wide(span(extended, 1, j, j+length))), 0, 1)
		}
		return []*Node{isolated(slide(padded(dy, 1, 0, kernel-1), Reverse(byTap, 0))), Stack(dTaps, 0)}
	})
}

// slide returns the weighted sum of every whole window of x along time, for taps [kernel, channels].
func slide(x, taps *Node) *Node {
	if interpreted(x) {
		axes := ConvolveAxesConfig{
			InputBatch: 0, InputSpatial: []int{1}, InputChannels: 2,
			KernelSpatial: []int{0}, KernelInputChannels: 1, KernelOutputChannels: 2,
			OutputBatch: 0, OutputSpatial: []int{1}, OutputChannels: 2,
		}
		return ConvertDType(ConvGeneral(wide(x), InsertAxes(taps, 1), axes, nil, nil, nil, nil, dim(x, 2), 1), x.DType())
	}
	// cuDNN's grouped convolutions are several times slower than these sums.
	length := dim(x, 1) - dim(taps, 0) + 1
	term := func(j int) *Node { return Mul(wide(span(x, 1, j, j+length)), InsertAxes(span(taps, 0, j, j+1), 0)) }
	sum := term(0)
	for j := 1; j < dim(taps, 0); j++ {
		sum = Add(sum, term(j))
	}
	return ConvertDType(sum, x.DType())
}

// isolated makes XLA store x, where it would otherwise compute x again for each tap.
func isolated(x *Node) *Node {
	if interpreted(x) {
		return x
	}
	return OptimizationBarrier(x)
}
