package layers

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/gomlx/compute/support/xslices"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"
)

// WithGradient returns y with a hand-written gradient: given the gradient dy
// of y, backward returns that of each input. Nothing else that y was computed
// from gets a gradient through it.
func WithGradient(y *Node, inputs []*Node, backward func(dy *Node) []*Node) *Node {
	return intercept(inputs, backward, func(inputs []*Node) *Node {
		// Autodiff visits only what the result depends on, so the result depends
		// on one element of each input, in a branch that is never taken.
		hook := ScalarZero(y.Graph(), y.DType())
		for _, input := range inputs {
			hook = Add(hook, ConvertDType(firstElement(input), y.DType()))
		}
		return Where(Const(y.Graph(), true), StopGradient(y), hook)
	})
}

// intercept returns forward(inputs), and replaces the gradients that reach the
// inputs through it by those of backward. GoMLX's custom gradients take a single
// input, so one on the result computes them all, and one on each input hands
// over its own. What autodiff builds in between is never run.
func intercept(inputs []*Node, backward func(dy *Node) []*Node, forward func([]*Node) *Node) *Node {
	var gradients []*Node
	wrapped := make([]*Node, len(inputs))
	for i, input := range inputs {
		wrapped[i] = IdentityWithCustomGradient(input, func(_, _ *Node) *Node { return gradients[i] })
	}
	return IdentityWithCustomGradient(forward(wrapped), func(_, dy *Node) *Node {
		gradients = backward(dy)
		return dy
	})
}

// Reuse returns weights for one more use, such as the next pass of a looped
// layer. XLA then adds each use's gradient to that of the later ones inside the
// product that makes it, where it would otherwise store half of them and add afterwards.
//
// Weights is a node, or a slice or struct that holds nodes in exported fields.
func Reuse[T any](weights T) T {
	return MapWeights(weights, func(w *Node) *Node {
		if _, narrow := narrowOf(w); narrow || interpreted(w) {
			return w
		}
		return storedGradient(w)
	})
}

// storedGradient is x, with its gradient isolated.
func storedGradient(x *Node) *Node {
	return IdentityWithCustomGradient(x, func(_, dx *Node) *Node { return isolated(dx) })
}

// Recompute returns f(inputs) and keeps none of f's intermediate values: the
// backward pass calls f again. It trades time for memory and leaves every
// gradient as it was.
//
// Inputs is a node, or a slice or struct that holds nodes in exported fields.
// It should hold everything that f needs a gradient for. A node that f reaches
// in another way still gets its gradient, but then f's values are kept.
//
// It replaces Node.Checkpoint, which gives wrong gradients around fused
// attention and cannot replay hand-written ones.
func Recompute[T any](inputs T, f func(T) *Node) *Node {
	var nodes []*Node
	mapFloats(reflect.ValueOf(inputs), func(n *Node) *Node {
		nodes = append(nodes, n)
		return n
	})
	forward := func(nodes []*Node) *Node {
		return f(mapFloats(reflect.ValueOf(inputs), func(*Node) (next *Node) {
			next, nodes = nodes[0], nodes[1:]
			return next
		}).Interface().(T))
	}
	first := nodes
	if interpreted(nodes[0]) { // it would make intercept's copies of the weights for all layers at once
		newest := slices.MaxFunc(nodes, func(a, b *Node) int { return cmp.Compare(a.Id(), b.Id()) })
		first = tiedTo(newest, nodes)
	}
	return intercept(first, func(dy *Node) []*Node {
		again, dy := afterGradient(dy, nodes)
		for i, node := range again {
			again[i] = Identity(StopGradient(node))
		}
		dy = StopGradient(dy)
		// The gradient of the sum is discarded for dy, so that the backward pass is seeded exactly.
		seeded := IdentityWithCustomGradient(forward(again), func(_, _ *Node) *Node { return dy })
		return autodiff.Gradient(ReduceAllSum(seeded), again...)
	}, forward)
}

// afterGradient returns the nodes and dy in a form that keeps the backend from
// reusing what it has computed from the nodes, and from going on before dy is known.
func afterGradient(dy *Node, nodes []*Node) ([]*Node, *Node) {
	if interpreted(dy) {
		return tiedTo(dy, nodes), dy
	}
	// Weights, which have fewer axes than activations, need no barrier: what is made of them alone may be reused.
	rank := slices.MaxFunc(nodes, func(a, b *Node) int { return a.Rank() - b.Rank() }).Rank()
	isWeight := func(n *Node) bool { return n.Rank() < rank }
	held := OptimizationBarriers(append(slices.DeleteFunc(slices.Clone(nodes), isWeight), dy)...)
	again := slices.Clone(nodes)
	for i, node := range nodes {
		if !isWeight(node) {
			again[i], held = held[0], held[1:]
		}
	}
	return again, held[0]
}

// tiedTo returns copies of the nodes that cannot be made before x. It is for the Go
// backend, whose barriers order nothing, and which may run an operator as soon as it can.
func tiedTo(x *Node, nodes []*Node) []*Node {
	zero := StopGradient(MulScalar(firstElement(x), 0))
	return xslices.Map(nodes, func(node *Node) *Node { return Add(node, ConvertDType(zero, node.DType())) })
}

func firstElement(x *Node) *Node { return Reshape(Slice(x, AxisElem(0).Spacer())) }

// mapFloats copies v, passing each floating-point node in it through f.
func mapFloats(v reflect.Value, f func(*Node) *Node) reflect.Value {
	if node, ok := v.Interface().(*Node); ok && node != nil && node.DType().IsFloat() {
		return reflect.ValueOf(f(node))
	}
	out := reflect.New(v.Type()).Elem()
	out.Set(v)
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if out.Field(i).CanSet() {
				out.Field(i).Set(mapFloats(v.Field(i), f))
			}
		}
	case reflect.Slice:
		out.Set(reflect.MakeSlice(v.Type(), v.Len(), v.Len()))
		fallthrough
	case reflect.Array:
		for i := range v.Len() {
			out.Index(i).Set(mapFloats(v.Index(i), f))
		}
	}
	return out
}
