package trainer

import (
	"fmt"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/gomlx/compute/dtypes"
	"github.com/gomlx/compute/gobackend"
	"github.com/gomlx/compute/shapes"
	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
)

// Memory is an estimate, in bytes, of the memory that training needs on each device.
type Memory struct {
	Weights     int64 `json:"weights"`
	Optimizer   int64 `json:"optimizer"`   // its state, the gradients, and any copies of the state
	Activations int64 `json:"activations"` // kept for the backward pass, and the logits
	Total       int64 `json:"total"`
	Fit
}

// footprint is what a model holds, counted in values.
type footprint struct {
	trained, frozen, state int64
	// For each token: the results of all matrix products, those of the largest
	// unit of recomputation, and the results of the units themselves.
	products, largestUnit, unitOutputs int64
	scores, largestScores              int64  // attention weights, which only the CPU keeps
	lastUnit                           string // its scope
}

// measure traces the model on one row.
func measure(job *Job) (f footprint, err error) {
	weights, err := arch.Weights(job.Model)
	if err != nil {
		return f, err
	}
	for _, slot := range optimizer.New(job.Optimizer, weights).Slots {
		f.state += int64(slot.Shape().Size())
	}
	g, length := graph.NewGraph(gobackend.GetBackend(), "footprint"), job.Model.Dimensions().Context
	defer g.Finalize()
	nodes := map[string]*graph.Node{}
	for _, w := range weights {
		if nodes[w.Name] = graph.Parameter(g, w.Name, shapes.Make(dtypes.Float32, w.Shape...)); w.Frozen {
			f.frozen += int64(w.Size())
		}
	}
	f.trained = int64(arch.Trained(weights))

	perToken := func(n *graph.Node) int64 { return int64(n.Shape().Size() / length) }
	counted := 0
	endUnit := func() {
		var unit int64
		for _, node := range g.Nodes()[counted:] {
			if node.Type().String() == "FusedDense" {
				unit += perToken(node)
			}
		}
		f.products, f.largestUnit, counted = f.products+unit, max(f.largestUnit, unit), len(g.Nodes())
	}
	p := arch.Pass{DType: dtypes.Float32, Lookup: func(w arch.Weight) *graph.Node { return nodes[w.Name] }}
	p.Recorder = func(name string, value *graph.Node) {
		if scope, ok := strings.CutSuffix(name, "output"); ok {
			f.unitOutputs, f.lastUnit = f.unitOutputs+perToken(value), scope
			endUnit()
		} else if strings.HasSuffix(name, "attention") {
			f.scores, f.largestScores = f.scores+perToken(value), max(f.largestScores, perToken(value))
		}
	}
	job.Model.Forward(p, graph.Parameter(g, "tokens", shapes.Make(dtypes.Int32, 1, length)))
	endUnit()
	return f, nil
}

// need estimates the memory for a choice of Fit. The factors are fitted to XLA's
// buffer assignments and to the Go backend's resident memory, and err high.
func (f footprint) need(job *Job, fit Fit) Memory {
	size, tokens := int64(job.DType.Size()), int64(fit.MicroBatch/job.Device.Count()*job.Model.Dimensions().Context)
	m := Memory{Fit: fit, Weights: 4*f.trained + size*f.frozen}
	m.Optimizer = 4*(f.state-f.trained) + (4+size)*f.trained + size*f.frozen
	if job.Device.Kind == device.CPU {
		m.Optimizer += 4 * (2*f.state + 3*(f.trained+f.frozen)) // the backend copies the state, and the weights as they are rearranged
	} else if len(job.Growth) > 0 {
		m.Optimizer += 4 * f.state // growing holds the old state beside the new
	}
	if fit.MicroBatch < job.Rows {
		m.Optimizer += 4 * f.trained
	}
	kept, scores := f.products+f.largestUnit, f.scores
	if fit.Recompute {
		kept, scores = 2*f.largestUnit, f.largestScores
	}
	perToken, logitCopies := 2*kept+f.unitOutputs, int64(2)
	if job.Device.Kind == device.CPU || !job.DType.IsHalfPrecision() {
		perToken, logitCopies = 3*kept+f.unitOutputs+3*scores, 4
	}
	if !fit.Recompute { // XLA cannot divide flash attention, so each device keeps its inputs and result for all rows
		perToken += 4 * f.unitOutputs * int64(job.Device.Count()-1)
	}
	m.Activations = size * (tokens*perToken + logitCopies*min(tokens, int64(fit.LossChunk))*int64(job.Model.Dimensions().Vocab))
	if job.Device.Overlaps() {
		m.Activations += 3 * m.Activations / 4
	}
	m.Total = m.Weights + m.Optimizer + m.Activations
	return m
}

// The logits held at once: as many as run fastest, and the fewest that still run well.
const (
	roomyLogits = 1 << 28
	leanLogits  = 1 << 26
)

// efficientTokens is the least micro-batch that keeps a device busy. Down to it, smaller ones cost less than recomputing.
var efficientTokens = map[string]int{device.CUDA: 8192, device.CPU: 512}

// FitInto sets the job's Fit to the fastest that needs at most limit bytes, or 0
// for any. If none does, a strict limit is an error, and another gets the leanest.
func (job *Job) FitInto(limit int64, strict bool) (Memory, error) {
	f, err := measure(job)
	if err != nil {
		return Memory{}, err
	}
	job.lastLayer = f.lastUnit
	sizes := job.Model.Dimensions()
	chunk := func(logits int) int { return max(logits/sizes.Vocab/128, 1) * 128 }
	devices := job.Device.Count()
	most := max(job.MicroBatch/devices, 1) // rows on each
	var choices []Fit
	for rows := most; !job.Recompute && (rows == most || rows*sizes.Context >= efficientTokens[job.Device.Kind]); rows /= 2 {
		if job.Device.Kind == device.CUDA {
			choices = append(choices, Fit{rows, false, chunk(roomyLogits)})
		}
		choices = append(choices, Fit{rows, false, chunk(leanLogits)})
	}
	if job.Device.Kind == device.CUDA {
		choices = append(choices, Fit{most, true, chunk(2 * leanLogits)})
	}
	for rows := most; rows > 0; rows /= 2 {
		choices = append(choices, Fit{rows, true, chunk(leanLogits)})
	}
	choices = append(choices, Fit{1, true, 128})

	var need Memory
	for i, choice := range choices {
		if choice.MicroBatch *= devices; devices > 1 {
			choice.LossChunk = choice.MicroBatch * sizes.Context // a chunk would be the rows of one device
		}
		if need = f.need(job, choice); limit > 0 && need.Total > limit && i+1 < len(choices) {
			continue
		} else if strict && need.Total > limit {
			return need, fmt.Errorf("memory is %s, and this model needs about %s at the least", humanize.IBytes(uint64(limit)), humanize.IBytes(uint64(need.Total+need.Total/10))) // enough, even when rounded down
		}
		if job.Fit = choice; i > 0 {
			job.Note(fmt.Sprintf("to fit into %s: at most %d rows at a time, logits for %d tokens at a time, recompute %t",
				humanize.IBytes(uint64(limit)), choice.MicroBatch, choice.LossChunk, choice.Recompute))
		}
		break
	}
	return need, nil
}
