// Package optimizer is AdamW and Muon as graph functions. GoMLX's own lack
// Muon, rate groups and clipping by global norm.
package optimizer

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// What the optimizers keep for a weight is named by the weight's name and one of these.
const (
	adamMean     = ":adam_mean"
	adamSquare   = ":adam_square"
	muonMomentum = ":muon_momentum"
)

// Optimizer updates one model's weights.
//
// Weights of one shape and group are stacked into one tensor, and so is what the
// optimizer keeps for them. That makes a few large kernels of hundreds of small
// ones, and lets Muon orthogonalise a whole stack at once.
type Optimizer struct {
	settings Settings
	stacks   []stack
	// Slots lists the stacked tensors that make up the training state.
	Slots []Slot
}

type stack struct {
	weights []arch.Weight
	muon    bool
}

// Slot is one tensor of the training state: the named ones, stacked along a new first axis.
type Slot struct {
	Weights []arch.Weight
	Suffix  string // empty for the weights themselves
}

// Shape is the shape of the whole stack.
func (s Slot) Shape() shapes.Shape {
	return shapes.Make(dtypes.Float32, append([]int{len(s.Weights)}, s.Weights[0].Shape...)...)
}

// New returns an optimizer for those of the weights that are not frozen.
func New(settings Settings, weights []arch.Weight) *Optimizer {
	o := &Optimizer{settings: settings}
	for _, w := range weights {
		if w.Frozen {
			continue
		}
		muon := settings.Name == Muon && len(w.Shape) == 2 && !w.Embedding
		at := slices.IndexFunc(o.stacks, func(s stack) bool {
			return s.muon == muon && s.weights[0].Group == w.Group && slices.Equal(s.weights[0].Shape, w.Shape)
		})
		if at < 0 {
			at, o.stacks = len(o.stacks), append(o.stacks, stack{muon: muon})
		}
		o.stacks[at].weights = append(o.stacks[at].weights, w)
	}
	for _, s := range o.stacks {
		suffixes := []string{"", adamMean, adamSquare}
		if s.muon {
			suffixes = []string{"", muonMomentum}
		}
		for _, suffix := range suffixes {
			o.Slots = append(o.Slots, Slot{s.weights, suffix})
		}
	}
	return o
}

// Stack arranges named tensors as the state. Weights must all be there; what
// the optimizer keeps for them is zero where it is not.
func (o *Optimizer) Stack(named tensor.Set) ([]tensor.Tensor, error) {
	state := make([]tensor.Tensor, len(o.Slots))
	for i, slot := range o.Slots {
		state[i] = tensor.Zeros(slot.Shape())
		for j, w := range slot.Weights {
			t, ok := named[w.Name+slot.Suffix]
			if !ok && slot.Suffix != "" {
				continue
			} else if !slices.Equal(t.Shape.Dimensions, w.Shape) {
				return nil, fmt.Errorf("the tensor %s%s is %v, and should be %v", w.Name, slot.Suffix, t.Shape.Dimensions, w.Shape)
			}
			copy(state[i].Floats()[j*w.Size():], t.As(dtypes.Float32).Floats())
		}
	}
	return state, nil
}

// Unstack adds the tensors of a slot to named. They share the stack's memory.
func (s Slot) Unstack(stacked tensor.Tensor, named tensor.Set) {
	for j, w := range s.Weights {
		named[w.Name+s.Suffix] = tensor.Of(stacked.Floats()[j*w.Size():][:w.Size()], w.Shape...)
	}
}

// Nodes returns the nodes in the state by name.
func (o *Optimizer) Nodes(state []*Node) map[string]*Node {
	named := map[string]*Node{}
	for i, slot := range o.Slots {
		for j, w := range slot.Weights {
			named[w.Name+slot.Suffix] = Reshape(SliceAxis(state[i], 0, AxisElem(j)), w.Shape...)
		}
	}
	return named
}

// Trained lists the weights in the order in which Gather takes their gradients.
func (o *Optimizer) Trained() (weights []arch.Weight) {
	for _, s := range o.stacks {
		weights = append(weights, s.weights...)
	}
	return weights
}

// Gather stacks the gradients of the Trained weights, for Update.
func (o *Optimizer) Gather(gradients []*Node) (stacked []*Node) {
	for _, s := range o.stacks {
		parts := gradients[:len(s.weights)]
		if len(s.weights[0].Shape) == 1 { // XLA would make one huge kernel of all the vectors' gradients, which compiles slowly
			parts = OptimizationBarriers(parts...)
		}
		stacked, gradients = append(stacked, Stack(parts, 0)), gradients[len(parts):]
	}
	return stacked
}
