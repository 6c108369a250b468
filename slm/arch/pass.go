package arch

import (
	"cmp"
	"fmt"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
)

// Pass is everything that one call of Forward is given beside its tokens. A
// model uses its methods; whoever runs the model sets its fields.
type Pass struct {
	// DType is the type of the activations.
	DType dtypes.DType
	// Lookup returns the node of a weight.
	Lookup func(Weight) *graph.Node
	// Docs [batch, time] numbers each token's document; nil means one a row.
	Docs *graph.Node
	// DropoutKeys [batch] (uint32) seed each row's dropout; nil turns it off.
	DropoutKeys *graph.Node
	// Recompute makes Apply keep no intermediate values for the backward pass.
	Recompute bool
	// LastLayer is the scope of a layer that is spared that: its backward pass comes first, so its values are needed at once.
	LastLayer string
	// State carries a decoder's memory from call to call; nil when not decoding.
	State *State
	// Recorder, if not nil, is shown what the model records.
	Recorder Recorder
	// Keep, if not nil, stands in for each call of Derived, under its scoped name.
	Keep func(name string, derive func() any) any

	scope, group string
}

// Recorder receives a model's inner values under their scoped names.
type Recorder func(name string, value *graph.Node)

// In returns p with the parts added to its scope, which prefixes the names of
// weights, state and records: p.In("blocks", 3) turns "ln1" into "blocks.3.ln1".
func (p Pass) In(parts ...any) Pass {
	for _, part := range parts {
		p.scope += fmt.Sprint(part) + "."
	}
	return p
}

// Group returns p with its weights assigned to an optimizer group.
func (p Pass) Group(name string) Pass {
	p.group = name
	return p
}

// Weight returns the named weight. Asking twice gives the same one.
func (p Pass) Weight(name string, init Init, shape ...int) *graph.Node {
	return p.declare(Weight{Name: name, Init: init, Shape: shape})
}

// Gain returns the gain [size] of a norm, which starts at 1.
func (p Pass) Gain(name string, size int) *graph.Node { return p.Weight(name, Constant(1), size) }

// Output returns the matrix [out, in] that ends a residual branch.
func (p Pass) Output(name string, init Init, out, in int) *graph.Node {
	return p.declare(Weight{Name: name, Init: init, Shape: []int{out, in}, Output: true})
}

// Embedding returns a table [vocab, width] of token embeddings.
func (p Pass) Embedding(name string, init Init, vocab, width int, frozen bool) *graph.Node {
	return p.declare(Weight{Name: name, Init: init, Shape: []int{vocab, width}, Embedding: true, Frozen: frozen})
}

func (p Pass) declare(w Weight) *graph.Node {
	w.Name, w.Group = p.scope+w.Name, cmp.Or(p.group, BaseGroup)
	return p.Lookup(w)
}

// Derived returns derive(): a node, or a struct with nodes in exported fields,
// that depends on weights alone and not on the tokens or their shape. A decoder
// then computes it once, and not again for every token.
func Derived[T any](p Pass, name string, derive func() T) T {
	if p.Keep == nil {
		return derive()
	}
	return p.Keep(p.scope+name, func() any { return derive() }).(T)
}

// Record offers a value for inspection. It costs nothing without a recorder.
func (p Pass) Record(name string, value *graph.Node) {
	if p.Recorder != nil {
		p.Recorder(p.scope+name, value)
	}
}

// Dropout is layers.Dropout in training, and leaves x alone otherwise. Each
// scoped name has masks of its own.
func (p Pass) Dropout(name string, x *graph.Node, rate float64) *graph.Node {
	if p.DropoutKeys == nil || rate == 0 {
		return x
	}
	site := graph.Const(x.Graph(), uint32(hashName(p.scope+name)))
	return layers.Dropout(x, rate, graph.Add(p.DropoutKeys, site))
}

// Layer is a struct of weights, in exported fields, that maps the residual stream to its next value.
type Layer interface {
	Forward(p Pass, x *graph.Node) *graph.Node
}

// Apply runs a layer, as one unit of recomputation, and records its result as "output".
func Apply[L Layer](p Pass, layer L, x *graph.Node) *graph.Node {
	type inputs struct {
		Layer L
		X     *graph.Node
	}
	if p.Recompute && (p.LastLayer == "" || p.LastLayer != p.scope) {
		return layers.Recompute(inputs{layer, x}, func(in inputs) *graph.Node { return in.Layer.Forward(p, in.X) })
	}
	x = layer.Forward(p, x)
	p.Record("output", x)
	return x
}
