package layers

import . "github.com/gomlx/gomlx/core/graph"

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
	if rows == nil {
		return DeltaMatrix{Joined: base}
	}
	rows, columns = ConvertDType(rows, base.DType()), Transpose(ConvertDType(columns, base.DType()), 0, 1)
	if dim(base, 0) > dim(base, 1) {
		return DeltaMatrix{Joined: Concatenate([]*Node{base, rows}, 1), Columns: columns}
	}
	return DeltaMatrix{Joined: Concatenate([]*Node{base, columns}, 0), Rows: rows}
}

// DeltaLinear multiplies x [..., in] by base + ΔW without building ΔW:
//
//	base·x + rows·(scale ⊙ (columnsᵀ·x))
//
// Scale weighs the harmonics: [order] for all tokens alike, or [..., order] for
// each token. It is ignored when m has no surface.
func DeltaLinear(x *Node, m DeltaMatrix, scale *Node) *Node {
	switch {
	case m.Columns != nil:
		return Linear(Concatenate([]*Node{x, scaled(Linear(x, m.Columns), scale)}, -1), m.Joined)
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

// NormedDeltaLinear is DeltaLinear of RMSNorm(x, nil), with one pass less over x.
func NormedDeltaLinear(x *Node, m DeltaMatrix, scale *Node) *Node {
	if m.Columns == nil || !manyOnXLA(x) {
		return DeltaLinear(RMSNorm(x, nil), m, scale)
	}
	// The small product reads x as it is, so the normed x is written only once, beside its result.
	// XLA would copy dx out of its wider rows in order to add to it in place, and keep those rows for dz.
	factor := rmsFactor(wide(x))
	z := storedGradient(scaled(Linear(storedGradient(x), m.Columns), Mul(ExpandLeftToRank(scale, x.Rank()), factor)))
	return Linear(Concatenate([]*Node{scaled(x, factor), z}, -1), m.Joined)
}

// scaled is x ⊙ scale, computed in the type of scale.
func scaled(x, scale *Node) *Node {
	return ConvertDType(Mul(ConvertDType(x, scale.DType()), ExpandLeftToRank(scale, x.Rank())), x.DType())
}

// manyOnXLA reports whether x has more than one token and is compiled by XLA.
func manyOnXLA(x *Node) bool { return !interpreted(x) && x.Shape().Size() > dim(x, -1) }

// storedGradient is x, with its gradient isolated.
func storedGradient(x *Node) *Node {
	return IdentityWithCustomGradient(x, func(_, dx *Node) *Node { return isolated(dx) })
}
