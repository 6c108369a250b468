package arch

import (
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/support/exceptions"

	"github.com/slmlab/slmlab/layers"
)

// Padding is the document number of the filler in front of a short prompt.
const Padding = -1

// State is a decoder's memory, as named tensors. The methods of Pass that look
// back in time (Positions, Rotation, Attend, Conv, Track) read and renew their own parts,
// so a model that uses them decodes without knowing it.
//
// All rows advance together. In the first call, shorter prompts are filled up on
// the left with tokens of the document Padding, which nothing else sees.
type State struct {
	// After is the memory that includes this call's tokens: the next call's before.
	After map[string]*Node

	before    map[string]*Node
	capacity  int
	start     *Node // the slot of this call's first token
	padding   *Node // [batch, 1]: the slots that the filler takes up
	visible   *Node // [batch, time, capacity]: the slots that each token sees
	continues *Node // [batch]: whether the first token is in the same document as the one before
}

// Decoding returns p set to go on from the memory before, or from nothing if
// that is nil, with tokens of the documents docs [batch, time]. The memory has
// room for capacity tokens in all, padding included.
func (p Pass) Decoding(before map[string]*Node, capacity int, docs *Node) Pass {
	g, batch, length := docs.Graph(), docs.Shape().Dim(0), docs.Shape().Dim(1)
	s := &State{After: map[string]*Node{}, before: before, capacity: capacity}
	p.State, p.Docs = s, docs

	s.start = p.Remembered(g, "position", shapes.Make(dtypes.Int32))
	p.Remember("position", AddScalar(s.start, length))
	if s.padding = before["padding"]; before == nil {
		s.padding = ReduceAndKeep(ConvertDType(Equal(docs, Const(g, int32(Padding))), dtypes.Int32), ReduceSum, 1)
	}
	p.Remember("padding", s.padding)
	s.continues = Reshape(Equal(p.Remembered(g, "last_doc", shapes.Make(dtypes.Int32, batch, 1)), SliceAxis(docs, 1, AxisElem(0))), batch)
	p.Remember("last_doc", SliceAxis(docs, 1, AxisElem(-1)))

	pairs := shapes.Make(dtypes.Int32, batch, length, capacity)
	written := LessOrEqual(Iota(g, pairs, 2), Add(Iota(g, pairs, 1), s.start))
	s.visible = LogicalAnd(written, Equal(InsertAxes(docs, 2), InsertAxes(p.cached("docs", docs, 1), 1)))
	return p
}

// Remembered returns what the last call gave to Remember under this scoped name,
// or zeros at the start. It needs a State.
func (p Pass) Remembered(g *Graph, name string, shape shapes.Shape) *Node {
	if node, ok := p.State.before[p.scope+name]; ok {
		return node
	}
	return Zeros(g, shape)
}

// Remember keeps a value for the next call. It needs a State.
func (p Pass) Remember(name string, value *Node) {
	if _, taken := p.State.After[p.scope+name]; taken {
		exceptions.Panicf("two layers keep their state under the name %q; give each a scope of its own with Pass.In", p.scope+name)
	}
	p.State.After[p.scope+name] = value
}

// cached appends x to the named cache along its axis of time, and returns all of it.
func (p Pass) cached(name string, x *Node, time int) *Node {
	shape, corner := x.Shape().Clone(), make([]*Node, x.Rank())
	shape.Dimensions[time] = p.State.capacity
	for axis := range corner {
		corner[axis] = ScalarZero(x.Graph(), dtypes.Int32)
	}
	corner[time] = p.State.start
	cache := DynamicUpdateSlice(p.Remembered(x.Graph(), name, shape), x, corner)
	p.Remember(name, cache)
	return cache
}

// Positions returns the place [batch, time] of each of tokens in its row, from 0,
// for a table of absolute positions.
func (p Pass) Positions(tokens *Node) *Node {
	positions := Iota(tokens.Graph(), shapes.Make(dtypes.Int32, tokens.Shape().Dimensions...), 1)
	if p.State == nil {
		return positions
	}
	return MaxScalar(Add(positions, Sub(p.State.start, p.State.padding)), 0)
}

// Rotation returns RoPE's angles for the positions of tokens [batch, time].
func (p Pass) Rotation(tokens *Node, headSize int) *layers.Rotation {
	positions := Iota(tokens.Graph(), shapes.Make(dtypes.Int32, tokens.Shape().Dim(1)), 0)
	if p.State != nil {
		positions = Add(positions, p.State.start)
	}
	return layers.NewRotation(positions, headSize)
}

// Attend is layers.Attention within p's documents, and over earlier calls when
// decoding. It records the weights [batch, heads, queries, keys] as "attention".
func (p Pass) Attend(q, k, v *Node) *Node {
	if p.State != nil {
		keys, values := p.cached("keys", layers.HeadsFirst(k), 2), p.cached("values", layers.HeadsFirst(v), 2)
		if p.State.before == nil { // the rest of the cache is still empty
			return layers.MaskedAttention(q, k, v, layers.CausalMask(p.Docs))
		}
		return layers.CachedAttention(q, keys, values, p.State.visible)
	}
	if p.Recorder != nil {
		docs := p.Docs
		if docs == nil {
			docs = Zeros(q.Graph(), shapes.Make(dtypes.Int32, q.Shape().Dimensions[:2]...))
		}
		p.Record("attention", layers.AttentionWeights(q, k, layers.CausalMask(docs)))
	}
	return layers.Attention(q, k, v, p.Docs)
}

// Conv is layers.CausalConv, with the history of earlier calls when decoding.
func (p Pass) Conv(x, taps *Node) *Node {
	reach := taps.Shape().Dim(1) - 1
	if p.State == nil || reach == 0 {
		return layers.CausalConv(x, taps, nil)
	}
	if p.State.before == nil {
		x = Where(NotEqual(p.Docs, Const(x.Graph(), int32(Padding))), x, ZerosLike(x))
	}
	history := p.Remembered(x.Graph(), "history", shapes.Make(x.DType(), x.Shape().Dim(0), reach, x.Shape().Dim(2)))
	window := layers.Appended(history, x)
	p.Remember("history", SliceAxis(window, 1, AxisRangeToEnd(-reach)))
	if x.Shape().Dim(1) == 1 {
		return layers.ConvStep(window, taps)
	}
	return layers.CausalConv(x, taps, history)
}

// Track returns a tracker's multipliers within p's documents, going on from its
// state of earlier calls when decoding. It records them as "multipliers".
func (p Pass) Track(tracker layers.Tracker, x *Node) *Node {
	var before *Node
	if p.State != nil {
		const size = layers.TrackerHeadSize
		shape := shapes.Make(dtypes.Float32, x.Shape().Dim(0), tracker.Value.Shape().Dim(0)/size, size, size)
		before = Where(p.State.continues, p.Remembered(x.Graph(), "matrices", shape), Zeros(x.Graph(), shape))
	}
	multipliers, after := tracker.Multipliers(x, p.Docs, before)
	if p.State != nil {
		p.Remember("matrices", after)
	}
	p.Record("multipliers", multipliers)
	return multipliers
}
