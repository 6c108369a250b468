package trainer

import (
	"fmt"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/autodiff"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/grow"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
)

// stateInputs declares a program's first inputs: the optimizer's slots, then the frozen weights.
// A program that renews the slots uses them up, and returns the new ones after its first result.
func (s *stage) stateInputs(g *Graph, renews bool) (state []*Node, frozen map[string]*Node) {
	for i, slot := range s.optimizer.Slots {
		if renews {
			state = append(state, s.job.Device.State(g, 1+i, slot.Shape()))
		} else {
			state = append(state, s.job.Device.Parameter(g, fmt.Sprint("state_", i), slot.Shape()))
		}
	}
	frozen = map[string]*Node{}
	for _, w := range s.weights {
		if w.Frozen {
			frozen[w.Name] = s.job.Device.Parameter(g, w.Name, shapes.Make(s.job.DType, w.Shape...))
		}
	}
	return state, frozen
}

// batchInputs declares the inputs that `tensors` fills. The last leading axis is a micro-batch, which several devices divide.
func (s *stage) batchInputs(g *Graph, leading ...int) (tokens, docs, keys *Node) {
	length := s.model.Dimensions().Context
	input := func(name string, dtype dtypes.DType, last ...int) *Node {
		return s.job.Device.SplitParameter(g, name, shapes.Make(dtype, slices.Concat(leading, last)...), len(leading)-1)
	}
	return input("tokens", dtypes.Int32, length+1), input("docs", dtypes.Int32, length), input("keys", dtypes.Uint32)
}

// forward runs the model on rows [batch, context+1], and returns what the loss needs.
func (s *stage) forward(p arch.Pass, trained, frozen map[string]*Node, rows, docs *Node) (hidden, head, targets *Node) {
	p.DType = s.job.DType
	p.Lookup = func(w arch.Weight) *Node {
		if w.Frozen {
			return frozen[w.Name]
		}
		return trained[w.Name]
	}
	if _, separates := s.model.(arch.Packer); separates {
		p.Docs = docs
	}
	hidden, head = s.model.Forward(p, SliceAxis(rows, 1, AxisRangeFromStart(-1)))
	return hidden, head, SliceAxis(rows, 1, AxisRangeToEnd(1))
}

// gradients returns the mean loss of rows [parts, micro-batch, context+1], and its stacked gradients.
func (s *stage) gradients(state []*Node, frozen map[string]*Node, rows, docs, keys *Node) (loss *Node, gradients []*Node) {
	ofPart := func(part *Node) []*Node {
		trained := s.optimizer.Nodes(state)
		p := arch.Pass{DropoutKeys: device.Row(keys, part), Recompute: s.job.Recompute, LastLayer: s.job.lastLayer}
		hidden, head, targets := s.forward(p, trained, frozen, device.Row(rows, part), device.Row(docs, part))
		loss := DivScalar(layers.CrossEntropy(hidden, head, targets, s.job.LossChunk), s.parts)
		var weights []*Node
		for _, w := range s.optimizer.Trained() {
			weights = append(weights, trained[w.Name])
		}
		return append([]*Node{loss}, s.optimizer.Gather(autodiff.Gradient(loss, weights...))...)
	}
	g := rows.Graph()
	if s.parts == 1 {
		only := ofPart(ScalarZero(g, dtypes.Int32))
		return only[0], only[1:]
	}
	sums := []*Node{ScalarZero(g, dtypes.Float32)}
	for i, slot := range s.optimizer.Slots {
		if slot.Suffix == "" {
			sums = append(sums, ZerosLike(state[i]))
		}
	}
	sums = device.Repeat(Const(g, int32(s.parts)), sums, func(part *Node, sums []*Node) []*Node {
		next := ofPart(part)
		for i := range next {
			next[i] = Add(sums[i], next[i])
		}
		return next
	})
	return sums[0], sums[1:]
}

// stepsGraph makes up to stepsInCall steps. It returns each one's loss and
// gradient norm as [stepsInCall, 2], and then the new state.
func (s *stage) stepsGraph(g *Graph) []*Node {
	state, frozen := s.stateInputs(g, true)
	rows, docs, keys := s.batchInputs(g, s.stepsInCall, s.parts, s.microBatch)
	rates := s.job.Device.Parameter(g, "rates", shapes.Make(dtypes.Float32, s.stepsInCall, len(s.optimizer.Rates(1))))
	first, count := s.job.Device.Parameter(g, "first", shapes.Make(dtypes.Int32)), s.job.Device.Parameter(g, "count", shapes.Make(dtypes.Int32))

	step := func(i *Node, carried []*Node) []*Node {
		log, state := carried[0], carried[1:]
		loss, gradients := s.gradients(state, frozen, device.Row(rows, i), device.Row(docs, i), device.Row(keys, i))
		state, norm := s.optimizer.Update(state, gradients, optimizer.Step{
			Number: Add(first, i), Rates: device.Row(rates, i), Loss: loss, Born: s.born, DType: s.job.DType,
		})
		log = DynamicUpdateSlice(log, Reshape(Stack([]*Node{loss, norm}, 0), 1, 2), []*Node{i, ZerosLike(i)})
		return append([]*Node{log}, state...)
	}
	carried := append([]*Node{Zeros(g, shapes.Make(dtypes.Float32, s.stepsInCall, 2))}, state...)
	if s.stepsInCall == 1 {
		return step(ScalarZero(g, dtypes.Int32), carried)
	}
	return device.Repeat(count, carried, step)
}

// validationGraph returns the mean loss of each row of a micro-batch.
func (s *stage) validationGraph(g *Graph) []*Node {
	state, frozen := s.stateInputs(g, false)
	rows, docs, _ := s.batchInputs(g, s.microBatch)
	hidden, head, targets := s.forward(arch.Pass{}, s.optimizer.Nodes(state), frozen, rows, docs)
	return []*Node{Neg(ReduceMean(layers.LogProbs(hidden, head, targets, s.job.LossChunk), 1))}
}

// growthGraph makes this stage's state from that of the one before and, in the
// order of s.added, the first values of the new weights.
func (s *stage) growthGraph(g *Graph) []*Node {
	before, _ := s.previous.stateInputs(g, false)
	named := s.previous.optimizer.Nodes(before)
	for _, w := range s.added {
		named[w.Name] = s.job.Device.Parameter(g, "new_"+w.Name, shapes.Make(dtypes.Float32, w.Shape...))
	}
	var state []*Node
	for _, slot := range s.optimizer.Slots {
		var parts []*Node
		for _, w := range slot.Weights {
			if old, ok := named[w.Name+slot.Suffix]; ok && (slot.Suffix == "" || !s.job.FreshOptimizer) {
				parts = append(parts, grow.Widen(old, w))
			} else {
				parts = append(parts, Zeros(g, shapes.Make(dtypes.Float32, w.Shape...)))
			}
		}
		state = append(state, Stack(parts, 0))
	}
	return state
}
