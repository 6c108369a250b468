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
// History [batch, kernel−1, channels] is what came before x; nil means zeros.
func CausalConv(x, taps, history *Node) *Node {
	if x.Rank() != 3 || taps.Rank() != 2 || dim(taps, 0) != dim(x, 2) {
		exceptions.Panicf("layers.CausalConv: want x [batch, time, channels] and taps [channels, kernel], not %s and %s", x.Shape(), taps.Shape())
	}
	reach := dim(taps, 1) - 1
	if history != nil {
		return span(CausalConv(Concatenate([]*Node{history, x}, 1), taps, nil), 1, reach, reach+dim(x, 1))
	}
	byTap := ConvertDType(Transpose(taps, 0, 1), wide(x).DType()) // [kernel, channels]
	if reach == 0 {
		return ConvertDType(Mul(wide(x), InsertAxes(byTap, 0)), x.DType())
	}
	// The gradient is written out. That of graph.Convolve makes two convolutions for
	// each channel, and autodiff of the shifted sums fuses into very slow kernels.
	x, byTap = isolated(x), isolated(byTap)
	return WithGradient(isolated(slide(x, byTap, -reach)), []*Node{x, byTap}, func(dy *Node) []*Node {
		dy = isolated(dy)
		return []*Node{isolated(slide(dy, isolated(Reverse(byTap, 0)), 0)), tapsGradient(x, dy, reach)}
	})
}

// slide returns y[t] = Σ_j taps[j] · x[t + first + j] for taps [kernel, channels], with zeros around x.
func slide(x, taps *Node, first int) *Node {
	batch, length, channels, kernel := dim(x, 0), dim(x, 1), dim(x, 2), dim(taps, 0)
	if interpreted(x) {
		axes := ConvolveAxesConfig{
			InputBatch: 0, InputSpatial: []int{1}, InputChannels: 2,
			KernelSpatial: []int{0}, KernelInputChannels: 1, KernelOutputChannels: 2,
			OutputBatch: 0, OutputSpatial: []int{1}, OutputChannels: 2,
		}
		y := ConvGeneral(wide(x), InsertAxes(taps, 1), axes, nil, [][2]int{{-first, first + kernel - 1}}, nil, nil, channels, 1)
		return ConvertDType(y, x.DType())
	}
	// cuDNN's grouped convolutions are many times slower than these sums. XLA gives
	// each thread one element of every operand of a concatenation of up to four, so
	// that neighbouring times computed this way share most of what they read.
	outputs := make([]*Node, blockSize(length, 4))
	inputs := make([]*Node, len(outputs)+kernel-1)
	for i := range inputs {
		inputs[i] = wide(everyNth(x, len(outputs), first+i))
	}
	for i := range outputs {
		term := func(j int) *Node { return Mul(inputs[i+j], Reshape(span(taps, 0, j, j+1), 1, 1, 1, channels)) }
		sum := term(0)
		for j := 1; j < kernel; j++ {
			sum = Add(sum, term(j))
		}
		outputs[i] = ConvertDType(sum, x.DType())
	}
	return Reshape(Concatenate(outputs, 2), batch, length, channels)
}

// everyNth returns x[n·b + first] for each block b of n tokens, as [batch, blocks, 1, channels], with zeros around x.
func everyNth(x *Node, n, first int) *Node {
	blocks, within := dim(x, 1)/n, (first%n+n)%n
	x = span(Reshape(x, dim(x, 0), blocks, n, dim(x, 2)), 2, within, within+1)
	before, after := max((within-first)/n, 0), max((first-within)/n, 0)
	return span(padded(x, 1, before, after), 1, after, after+blocks)
}

// blockSize is the largest power of two up to most that divides length.
func blockSize(length, most int) int { return min(length&-length, most) }

// tapsGradient returns Σ_t dy[t] · x[t − reach + j] for each tap j, as [kernel, channels].
func tapsGradient(x, dy *Node, reach int) *Node {
	size := blockSize(dim(x, 1), 16)
	if interpreted(x) {
		size = dim(x, 1)
	}
	// For whole sums XLA would read x and dy again for every two taps. It does fuse
	// all taps' sums over short blocks of time into one pass.
	partial, padding := make([]*Node, reach+1), padded(x, 1, reach, 0)
	for j := range partial {
		terms := Mul(wide(dy), wide(span(padding, 1, j, j+dim(x, 1))))
		partial[j] = ConvertDType(ReduceSum(Reshape(terms, -1, size, dim(x, 2)), 1), x.DType())
	}
	return Reshape(ReduceSum(wide(isolated(Concatenate(together(partial...), 1))), 0), reach+1, dim(x, 2))
}
