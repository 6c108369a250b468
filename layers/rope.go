package layers

import (
	"math"

	"github.com/gomlx/compute/dtypes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/nn"
	"github.com/gomlx/gomlx/support/exceptions"
)

const ropeBase = 10000

// Rotation holds the angles by which RoPE turns each pair of channels at each
// position. Make it once, for all the layers of a model.
type Rotation struct {
	cos, sin *Node // [time, head size / 2]
}

// NewRotation returns the rotation, with base 10,000, of heads of an even
// size at positions [time].
func NewRotation(positions *Node, headSize int) *Rotation {
	if headSize%2 != 0 {
		exceptions.Panicf("layers.NewRotation: channels turn in pairs, so the head size must be even, not %d", headSize)
	}
	speeds := make([]float32, headSize/2)
	for i := range speeds {
		speeds[i] = float32(math.Pow(ropeBase, -float64(i)/float64(len(speeds))))
	}
	angles := Mul(InsertAxes(ConvertDType(positions, dtypes.Float32), 1), InsertAxes(Const(positions.Graph(), speeds), 0))
	// Without a barrier XLA computes the sines again inside every kernel that uses them.
	table := OptimizationBarriers(Cos(angles), Sin(angles))
	return &Rotation{StopGradient(table[0]), StopGradient(table[1])}
}

// RoPE turns adjacent pairs of channels of x [batch, time, heads, size] by
// their position's angle. A nil rotation leaves x as it is.
func RoPE(x *Node, r *Rotation) *Node {
	if r == nil {
		return x
	}
	y := wide(x)
	cos, sin := ConvertDType(r.cos, y.DType()), ConvertDType(r.sin, y.DType())
	if interpreted(x) {
		return ConvertDType(nn.RoPE(y, cos, sin, nn.RoPEConfig{SeqAxis: 1, Interleaved: true}), x.DType())
	}
	// (a, b) → (a, b)·cos + (b, a)·(−sin, sin). nn.RoPE's strided slices do not fuse as well.
	interleave := func(even, odd *Node) *Node {
		return Reshape(Stack([]*Node{even, odd}, -1), 1, dim(x, 1), 1, dim(x, -1))
	}
	swapped := ReshapeLike(Reverse(Reshape(y, withLast(y, dim(y, -1)/2, 2)...), y.Rank()), y)
	return ConvertDType(Add(Mul(y, interleave(cos, cos)), Mul(swapped, interleave(Neg(sin), sin))), x.DType())
}
