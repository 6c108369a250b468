package decode

import (
	"maps"
	"slices"

	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
)

// plan is all that shapes the programs of a generation, but for the prompts' length.
type plan struct {
	sampler
	batch    int
	capacity int  // slots in the cache; 0 for none
	logits   bool // whether to return them
}

// The decoder's own entries in the state, beside the model's.
const (
	lastToken = "decode.token" // [batch, 1]: chosen, and not yet read by the model
	lastDoc   = "decode.doc"   // [batch, 1]: its document
	seenKey   = "decode.seen"  // [batch, vocab]: the tokens that have occurred
)

// A generating program returns the chosen tokens, their log-probabilities and
// the logits if the plan wants them, and then the state in the order of its names.
func (p plan) results() int {
	if p.logits {
		return 3
	}
	return 2
}

func logitsOf(hidden, head *Node) *Node {
	return layers.Linear(ConvertDType(hidden, dtypes.Float32), head)
}

// next chooses a token from the hidden states [batch, width] of each row's last token.
func (p plan) next(hidden, head, seen, numbers, noise *Node) (results []*Node) {
	logits := logitsOf(hidden, head)
	token := p.choose(logits, seen, numbers, noise)
	return []*Node{token, logProbs(logits, token), logits}[:p.results()]
}

// advance reads tokens [batch, time] into the state, which is nil at first, and chooses each row's next token.
func (e *Engine) advance(p plan, pass arch.Pass, before map[string]*Node, tokens, docs, seen, numbers, noise *Node) (results []*Node, after map[string]*Node) {
	last := func(x *Node) *Node { return SliceAxis(x, 1, AxisElem(-1)) }
	pass = pass.Decoding(before, p.capacity, docs)
	hidden, head := e.Model.Forward(pass, tokens)
	results, after = p.next(Squeeze(last(hidden), 1), head, seen, numbers, noise), pass.State.After
	after[lastToken] = results[0]
	after[lastDoc] = Add(last(docs), ConvertDType(Equal(last(tokens), Const(tokens.Graph(), e.boundary())), dtypes.Int32))
	if p.penalty {
		after[seenKey] = LogicalOr(seen, Equal(Iota(seen.Graph(), shapes.Make(dtypes.Int32, seen.Shape().Dimensions...), 1), results[0]))
	}
	return results, after
}

func integers(g *Graph, name string, dimensions ...int) *Node {
	return Parameter(g, name, shapes.Make(dtypes.Int32, dimensions...))
}

func floats(g *Graph, name string, dimensions ...int) *Node {
	return Parameter(g, name, shapes.Make(dtypes.Float32, dimensions...))
}

// start builds the graph that reads prompts of the given length and chooses
// the first token. Without a cache it returns no state.
func (e *Engine) start(g *Graph, pass arch.Pass, p plan, length int) (results []*Node, state map[string]*Node) {
	tokens, docs := integers(g, "tokens", p.batch, length), integers(g, "docs", p.batch, length)
	numbers, noise := floats(g, "numbers", 4), floats(g, "noise", p.batch, drawsPerToken)
	var seen *Node
	if p.penalty {
		seen = IsPositive(integers(g, "seen", p.batch, e.Model.Dimensions().Vocab))
	}
	if p.capacity > 0 {
		return e.advance(p, pass, nil, tokens, docs, seen, numbers, noise)
	}
	hidden, head := e.whole(pass, tokens, docs)
	lengths := ReduceAndKeep(ConvertDType(NotEqual(docs, Const(g, int32(arch.Padding))), dtypes.Int32), ReduceSum, 1)
	return p.next(pick(hidden, MinusOne(lengths)), head, seen, numbers, noise), nil
}

func (e *Engine) prefill(p plan, length int) *program {
	type key struct {
		plan
		length int
	}
	return e.compile("the prompt's pass", key{p, length}, func(g *Graph, pass arch.Pass) []*Node {
		results, state := e.start(g, pass, p, length)
		return append(results, inOrder(state)...)
	})
}

func inOrder(state map[string]*Node) (nodes []*Node) {
	for _, name := range slices.Sorted(maps.Keys(state)) {
		nodes = append(nodes, state[name])
	}
	return nodes
}

// layout traces a prompt of one token, to learn the shapes of the results and the state.
func (e *Engine) layout(p plan) (results, state []shapes.Shape, names []string) {
	g := NewGraph(gobackend.GetBackend(), "layout")
	defer g.Finalize()
	lookup := func(w arch.Weight) *Node { return Zeros(g, shapes.Make(dtypes.Float32, w.Shape...)) }
	resultNodes, stateNodes := e.start(g, arch.Pass{DType: e.activations, Lookup: lookup}, p, 1)
	shapesOf := func(nodes []*Node) (all []shapes.Shape) {
		for _, node := range nodes {
			all = append(all, node.Shape())
		}
		return all
	}
	return shapesOf(resultNodes), shapesOf(inOrder(stateNodes)), slices.Sorted(maps.Keys(stateNodes))
}

// steps returns the program that goes on from the state by `count` tokens, at most e.stride.
func (e *Engine) steps(p plan) *program {
	return e.compile("the decoding step", p, func(g *Graph, pass arch.Pass) []*Node {
		resultShapes, stateShapes, names := e.layout(p)
		var state []*Node
		for i, shape := range stateShapes {
			state = append(state, e.Device.State(g, len(resultShapes)+i, shape))
		}
		numbers, noise, count := floats(g, "numbers", 4), floats(g, "noise", e.stride, p.batch, drawsPerToken), integers(g, "count")
		step := func(state []*Node, noise *Node) []*Node {
			before := map[string]*Node{}
			for i, name := range names {
				before[name] = state[i]
			}
			results, after := e.advance(p, pass, before, before[lastToken], before[lastDoc], before[seenKey], numbers, noise)
			return append(results, inOrder(after)...)
		}
		if e.stride == 1 {
			return step(state, Squeeze(noise, 0))
		}
		var tables []*Node // a row for each step
		for _, shape := range resultShapes {
			tables = append(tables, BroadcastPrefix(Zeros(g, shape), e.stride))
		}
		return device.Repeat(count, append(tables, state...), func(i *Node, carried []*Node) []*Node {
			next := step(carried[len(tables):], device.Row(noise, i))
			for j := range tables {
				corner := append([]*Node{i}, slices.Repeat([]*Node{ZerosLike(i)}, next[j].Rank())...)
				next[j] = DynamicUpdateSlice(carried[j], InsertAxes(next[j], 0), corner)
			}
			return next
		})
	})
}
