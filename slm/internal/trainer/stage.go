package trainer

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/grow"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// mostStepsInCall bounds the steps that one call to a GPU makes.
const mostStepsInCall = 32

// stage is the model at one size, with its programs.
type stage struct {
	period
	job       *Job
	previous  *stage
	model     arch.Model
	weights   []arch.Weight
	added     []arch.Weight // those that the previous stage lacks
	optimizer *optimizer.Optimizer

	stepsInCall, parts, microBatch int

	steps, validation, growth *pending
	addedValues               []tensor.Tensor // ready with growth
}

// newStages lays out every stage of a plan.
func newStages(job *Job, p plan) (stages []*stage, err error) {
	var previous *stage
	for _, period := range p.Stages {
		s := &stage{period: period, job: job, previous: previous, stepsInCall: max(job.StepsInCall, 1), microBatch: min(job.MicroBatch, period.Rows)}
		if devices := job.Device.Count(); s.Rows%devices != 0 {
			return nil, fmt.Errorf("a step has %d rows, which %d devices cannot share evenly; make the batch a multiple of %d", s.Rows, devices, devices)
		}
		if job.Device.Kind == device.CUDA && job.StepsInCall == 0 {
			s.stepsInCall = mostStepsInCall
		}
		for s.Rows%s.microBatch != 0 || s.microBatch%job.Device.Count() != 0 {
			s.microBatch--
		}
		s.parts = s.Rows / s.microBatch
		if s.model, err = grow.Resized(job.Model, s.Layers, s.Kernel); err != nil {
			return nil, err
		}
		if s.weights, err = arch.Weights(s.model); err != nil {
			return nil, err
		}
		s.optimizer = optimizer.New(job.Optimizer, s.weights)
		if previous != nil {
			s.added = slices.DeleteFunc(slices.Clone(s.weights), func(w arch.Weight) bool { return previous.find(w.Name) != nil })
		}
		stages, previous = append(stages, s), s
	}
	return stages, nil
}

// FirstModel returns the model at the size with which the run starts.
func (job *Job) FirstModel() (arch.Model, error) {
	first := newPlan(job.Settings, job.Steps).Stages[0]
	return grow.Resized(job.Model, first.Layers, first.Kernel)
}

func (s *stage) find(name string) *arch.Weight {
	if at := slices.IndexFunc(s.weights, func(w arch.Weight) bool { return w.Name == name }); at >= 0 {
		return &s.weights[at]
	}
	return nil
}

// born gives the step at which the optimizer's state began for each place along a weight's last axis.
func (s *stage) born(name string) []int32 {
	shape := s.find(name).Shape
	born := slices.Repeat([]int32{int32(s.Start)}, shape[len(shape)-1])
	if s.previous != nil && s.previous.find(name) != nil && !s.job.FreshOptimizer {
		old := s.previous.born(name)
		copy(born[len(born)-len(old):], old)
	}
	return born
}

// pending is a program that is compiling in the background.
type pending struct {
	done    chan struct{}
	program *device.Program
	err     error
}

func (p *pending) wait(ctx context.Context) (*device.Program, error) {
	select {
	case <-p.done:
		return p.program, p.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// free releases the program, once it is there.
func (p *pending) free() {
	if p != nil {
		if program, err := p.wait(context.Background()); err == nil {
			program.Free()
		}
	}
}

// compileAhead starts compiling the programs of the stages, in the order in which
// they are needed, so that growing does not leave the device waiting. The first
// stage's state is already there. Ending ctx abandons the rest.
func compileAhead(ctx context.Context, stages []*stage) {
	var queue []func()
	add := func(s *stage, name string, build func(*graph.Graph) []*graph.Node) *pending {
		p := &pending{done: make(chan struct{})}
		queue = append(queue, func() {
			defer close(p.done)
			if p.err = ctx.Err(); p.err == nil {
				p.program, p.err = s.job.Device.Compile(ctx, fmt.Sprint(name, "_from_step_", s.Start), build)
			}
		})
		return p
	}
	for i, s := range stages {
		if i > 0 {
			s.growth = add(s, "growth", s.prepareGrowth)
		}
		s.steps = add(s, "training", s.stepsGraph)
		if s.job.Validation != nil {
			s.validation = add(s, "validation", s.validationGraph)
		}
	}
	go func() {
		slots := make(chan struct{}, max(1, runtime.GOMAXPROCS(0)*3/4))
		for _, compile := range queue {
			slots <- struct{}{}
			go func() {
				compile()
				<-slots
			}()
		}
	}()
}

// prepareGrowth draws the new weights, which also takes time, and traces growthGraph.
func (s *stage) prepareGrowth(g *graph.Graph) []*graph.Node {
	values, err := grow.Added(s.previous.weights, s.weights, s.job.Seed)
	if err != nil {
		panic(err) // Compile returns it
	}
	for _, w := range s.added {
		s.addedValues = append(s.addedValues, values[w.Name])
	}
	return s.growthGraph(g)
}

// free releases the stage's programs.
func (s *stage) free() {
	s.steps.free()
	s.validation.free()
	s.growth.free()
}
