package decode

import (
	"context"
	"errors"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/gomlx/compute"

	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Request is a batch of prompts to continue.
type Request struct {
	Prompts [][]int32 // none of them empty
	Tokens  int       // how many to add to each
	Sampling
	// Seeds has each row's two words of seed. A row's tokens do not depend on the other rows.
	Seeds  [][2]uint64
	Logits bool // whether to return them
	// Uncached makes each token come from a pass over its whole window.
	Uncached bool
}

// Step is one new token for each row.
type Step struct {
	Tokens   []int32
	LogProbs []float32 // under the model's own distribution, before any Sampling
	Logits   []float32 // [batch, vocab], if asked for
}

// ErrNotFinite is returned for a model whose logits are not numbers.
var ErrNotFinite = errors.New("the model's predictions are not finite numbers: its weights are damaged, or its training diverged")

// Kept is how many of its tokens a full window of the given context keeps, the new one included.
func Kept(context int) int { return context/2 + 1 }

// generation is a Request under way.
type generation struct {
	*Engine
	Request
	plan    plan
	numbers tensor.Tensor
	windows [][]int32 // what the model sees of each row
	seen    []int32   // [batch, vocab], with a penalty
	random  []*rand.Rand
	state   []compute.Buffer // nil when the windows must be read anew
	left    int
}

// Generate yields r.Tokens steps. End-of-text does not stop it; the caller does.
//
// The model sees the last Context tokens of a prompt. When a row outgrows the
// context it starts again from its last Kept tokens.
func (e *Engine) Generate(ctx context.Context, r Request) iter.Seq2[Step, error] {
	return func(yield func(Step, error) bool) {
		g := e.begin(r)
		defer g.forget()
		for g.left > 0 {
			steps, err := g.call(ctx)
			if err != nil {
				yield(Step{}, err)
				return
			}
			for _, step := range steps {
				if !yield(step, nil) {
					return
				}
			}
		}
	}
}

func (e *Engine) begin(r Request) *generation {
	g, sizes := &generation{Engine: e, Request: r, left: r.Tokens}, e.Model.Dimensions()
	g.plan = plan{batch: len(r.Prompts), logits: r.Logits}
	if g.plan.sampler, g.numbers = e.sampler(r.Sampling); g.plan.penalty {
		g.seen = make([]int32, len(r.Prompts)*sizes.Vocab)
	}
	for row, prompt := range r.Prompts {
		g.windows = append(g.windows, slices.Clone(prompt[max(0, len(prompt)-sizes.Context):]))
		g.random = append(g.random, rand.New(rand.NewPCG(r.Seeds[row][0], r.Seeds[row][1])))
		g.see(row, prompt...)
	}
	return g
}

func (g *generation) see(row int, tokens ...int32) {
	if g.seen != nil {
		for _, token := range tokens {
			g.seen[row*g.Model.Dimensions().Vocab+int(token)] = 1
		}
	}
}

func (g *generation) forget() {
	device.Free(g.state...)
	g.state = nil
}

// room is how many more tokens can be made before a window is full.
func (g *generation) room() int {
	return min(g.left, g.Model.Dimensions().Context+1-longest(g.windows))
}

// call runs the device once, and returns the steps that it made.
func (g *generation) call(ctx context.Context) ([]Step, error) {
	if context := g.Model.Dimensions().Context; g.room() == 0 {
		g.forget()
		for row, window := range g.windows {
			if len(window) > context {
				g.windows[row] = window[len(window)-Kept(context):]
			}
		}
	}
	if err := CheckWindow(longest(g.windows) + g.room() - 1); err != nil {
		return nil, err
	}
	var p *program
	var inputs []tensor.Tensor
	count := 1
	if g.state == nil {
		p, inputs = g.read()
	} else {
		count = min(g.room(), g.stride)
		p, inputs = g.steps(g.plan), []tensor.Tensor{g.numbers, tensor.Of(g.noise(count, g.stride), g.stride, g.plan.batch, drawsPerToken), tensor.Of([]int32{int32(count)})}
	}
	if err := p.wait(ctx); err != nil {
		return nil, err
	}
	outputs, err := p.Run(slices.Concat(g.weights.buffers, g.state), inputs...)
	if g.state = nil; err != nil {
		return nil, err
	}
	results := outputs[:g.plan.results()]
	defer device.Free(results...)
	if !g.Uncached {
		g.state = outputs[len(results):]
	}
	return g.collect(results, count)
}

// read returns the program that reads the windows from their start, with its inputs.
func (g *generation) read() (*program, []tensor.Tensor) {
	length := g.padded(g.windows)
	if !g.Uncached {
		g.plan.capacity = g.bucket(length + g.room() - 1)
	}
	p := g.prefill(g.plan, length)
	if !g.Uncached && g.room() > 1 {
		g.steps(g.plan) // so that both compile at once
	}
	tokens, docs := g.pack(g.windows, length, !g.Uncached)
	inputs := []tensor.Tensor{tokens, docs, g.numbers, tensor.Of(g.noise(1, 1), g.plan.batch, drawsPerToken)}
	if g.plan.penalty {
		inputs = append(inputs, tensor.Of(g.seen, g.plan.batch, len(g.seen)/g.plan.batch))
	}
	return p, inputs
}

// noise returns [size, batch, drawsPerToken] numbers, of which the first count steps are drawn.
func (g *generation) noise(count, size int) []float32 {
	noise := make([]float32, size*g.plan.batch*drawsPerToken)
	for i := range count * g.plan.batch * drawsPerToken {
		noise[i] = g.random[i/drawsPerToken%g.plan.batch].Float32()
	}
	return noise
}

// collect fetches the first count steps of a program's results, and adds them to the rows.
func (g *generation) collect(results []compute.Buffer, count int) ([]Step, error) {
	fetched, err := device.Download(results...)
	if err != nil {
		return nil, err
	}
	steps, batch := make([]Step, count), g.plan.batch
	for i := range steps {
		steps[i] = Step{Tokens: fetched[0].Flat().([]int32)[i*batch:][:batch], LogProbs: fetched[1].Floats()[i*batch:][:batch]}
		if size := batch * g.Model.Dimensions().Vocab; g.Logits {
			steps[i].Logits = fetched[2].Floats()[i*size:][:size]
		}
		if !finite(steps[i].LogProbs) {
			return nil, ErrNotFinite
		}
		for row, token := range steps[i].Tokens {
			g.windows[row] = append(g.windows[row], token)
			g.see(row, token)
		}
	}
	g.left -= count
	return steps, nil
}

func finite(values []float32) bool {
	return !slices.ContainsFunc(values, func(value float32) bool { return !(math.Abs(float64(value)) <= math.MaxFloat32) })
}
