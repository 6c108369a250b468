package layers

import (
	. "github.com/gomlx/gomlx/core/graph"
	"github.com/gomlx/gomlx/ml/layers/activation"
)

// IntentGate is neon213's gate on the result of attention: sigmoid(intent) ⊙ x.
// It also returns the gate, sigmoid(intent).
func IntentGate(intent, x *Node) (y, gate *Node) {
	return gated(activation.TypeSigmoid, intent, x)
}

// SwiGLU returns silu(preactivation) ⊙ x, and the gate silu(preactivation).
func SwiGLU(preactivation, x *Node) (y, gate *Node) {
	return gated(activation.TypeSilu, preactivation, x)
}

func gated(kind activation.Type, preactivation, x *Node) (y, gate *Node) {
	gate = activation.Apply(kind, wide(preactivation))
	return ConvertDType(Mul(gate, wide(x)), x.DType()), gate
}

// HydraMLP is neon213's MLP, whose gate reads a different input from its values:
//
//	down · (silu(gateWeight · context) ⊙ (up · x))
//
// In neon213 the context is CausalConv of x. Both are [..., width]; gateWeight
// and up are [hidden, width] and down is [width, hidden]. It also returns the
// gate, [..., hidden].
func HydraMLP(x, context, gateWeight, up, down *Node) (y, gate *Node) {
	y, gate = SwiGLU(Linear(context, gateWeight), Linear(x, up))
	return Linear(y, down), gate
}
