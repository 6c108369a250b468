package layers

import (
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"
)

// DeltaMatrix is a base matrix with the row and column waves of a surface,
// arranged for DeltaLinear. Make it once for all the passes that share it.
type DeltaMatrix struct {
	// Joined is the base with the waves of its longer side attached, so that the
	// larger of input and output is read or written only once.
	Joined *Node
	// Columns [order, in] is set when the row waves are attached, and Rows
	// [out, order] when the column waves are. Without a surface both are nil.
	Columns, Rows *Node
}

// NewDeltaMatrix joins base [out, in] with rows [out, order] and columns
// [in, order]. With nil waves it is the base alone.
func NewDeltaMatrix(base, rows, columns *Node) DeltaMatrix {
	if rows == nil && columns == nil {
		return DeltaMatrix{Joined: base}
	}
	if rows == nil || columns == nil || dim(rows, 0) != dim(base, 0) || dim(columns, 0) != dim(base, 1) || dim(rows, 1) != dim(columns, 1) {
		exceptions.Panicf("layers.NewDeltaMatrix: base is %s, so rows must be [%d, order] and columns [%d, order], not %s and %s",
			base.Shape(), dim(base, 0), dim(base, 1), shapeOf(rows), shapeOf(columns))
	}
	rows, columns = ConvertDType(rows, base.DType()), Transpose(ConvertDType(columns, base.DType()), 0, 1)
	if dim(base, 0) > dim(base, 1) {
		return DeltaMatrix{Joined: Concatenate([]*Node{base, rows}, 1), Columns: columns}
	}
	return DeltaMatrix{Joined: Concatenate([]*Node{base, columns}, 0), Rows: rows}
}

// tileWidth is a multiple at which cuBLAS's tiles fit the gradient products well. It is
// from measuring one size: on an H100, DeltaSLM's step is 1% faster with 864 columns than with 832.
const tileWidth = 96

// Tiled returns m for training with XLA; on the Go backend it changes nothing. Where the row
// waves leave Joined up to a sixteenth short of a multiple of 96 columns, it is filled up with zeros.
func (m DeltaMatrix) Tiled() DeltaMatrix {
	width := dim(m.Joined, 1)
	if fill := (tileWidth - width%tileWidth) % tileWidth; m.Columns != nil && 16*fill <= width && !interpreted(m.Joined) {
		m.Joined = padded(m.Joined, 1, 0, fill)
	}
	return m
}

// check panics unless x and scale fit m's surface. Without one, Linear's own check is enough.
func (m DeltaMatrix) check(x, scale *Node) {
	var in, order int
	switch {
	case m.Columns != nil:
		in, order = dim(m.Columns, 1), dim(m.Columns, 0)
	case m.Rows != nil:
		in, order = dim(m.Joined, 1), dim(m.Rows, 1)
	default:
		return
	}
	if dim(x, -1) != in || scale == nil || scale.Rank() > 0 && dim(scale, -1) != order {
		exceptions.Panicf("layers.DeltaLinear: x must be [..., %d] and scale [..., %d], not %s and %s", in, order, x.Shape(), shapeOf(scale))
	}
}

// input puts x, for the base, beside z [..., order], for the row waves, so that one product with Joined serves both.
func (m DeltaMatrix) input(x, z *Node) *Node {
	fill := dim(m.Joined, 1) - dim(m.Columns, 1) - dim(m.Columns, 0)
	return Concatenate([]*Node{x, padded(z, -1, 0, fill)}, -1)
}

// DeltaLinear multiplies x [..., in] by base + ΔW without building ΔW:
//
//	base·x + rows·(scale ⊙ (columnsᵀ·x))
//
// Scale weighs the harmonics: [order] for all tokens alike, or [..., order] for
// each token. It is ignored when m has no surface.
func DeltaLinear(x *Node, m DeltaMatrix, scale *Node) *Node {
	m.check(x, scale)
	switch {
	case m.Columns != nil:
		return Linear(m.input(x, scaled(Linear(x, m.Columns), scale)), m.Joined)
	case m.Rows != nil:
		out, order := dim(m.Rows, 0), dim(m.Rows, 1)
		parts := Chunks(Linear(x, m.Joined), out, order)
		if manyOnXLA(x) {
			// Only the backward pass is joined. Forward, two products are as fast, and recomputing needs just the small one.
			apart := func(part *Node, from, to int) *Node {
				return WithGradient(Linear(x, span(m.Joined, 0, from, to)), []*Node{part}, func(dy *Node) []*Node { return []*Node{dy} })
			}
			parts = []*Node{apart(parts[0], 0, out), apart(parts[1], out, out+order)}
		}
		return Add(parts[0], Linear(scaled(parts[1], scale), m.Rows))
	}
	return Linear(x, m.Joined)
}

// NormedDeltaLinear is DeltaLinear of RMSNorm(x, gain). With a nil gain it makes one pass less over x.
func NormedDeltaLinear(x, gain *Node, m DeltaMatrix, scale *Node) *Node {
	if gain != nil || m.Columns == nil || !manyOnXLA(x) {
		return DeltaLinear(RMSNorm(x, gain), m, scale)
	}
	m.check(x, scale)
	// The small product reads x as it is, so the normed x is written only once, beside its result.
	// XLA would copy dx out of its wider rows in order to add to it in place.
	factor := rmsFactor(x)
	z := scaled(Linear(storedGradient(x), m.Columns), Mul(ExpandLeftToRank(scale, x.Rank()), factor))
	y := isolated(m.input(scaled(x, factor), z)) // or the backward pass makes it again
	return Linear(WithGradient(y, []*Node{y, x}, func(dy *Node) []*Node { return []*Node{dy, throughFactor(x, factor, y, dy)} }), m.Joined)
}

// scaled is x ⊙ scale, computed in the type of scale.
func scaled(x, scale *Node) *Node {
	return ConvertDType(Mul(ConvertDType(x, scale.DType()), ExpandLeftToRank(scale, x.Rank())), x.DType())
}
