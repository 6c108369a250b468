package trainer

import (
	"cmp"
	"math"
	"slices"
)

// plan is a run's settings laid out over its steps. It is stored, because a run
// that is extended keeps its past.
type plan struct {
	Steps  int      `json:"steps"`
	Rates  []knot   `json:"rates"`
	Stages []period `json:"stages"`
	// ValidationRows is the most rows that a validation reads.
	ValidationRows int `json:"validation_rows"`
}

// knot is a corner of the line that the rate follows.
type knot struct {
	Step  float64 `json:"step"`
	Scale float64 `json:"scale"`
}

// period is a stage with its place in the run.
type period struct {
	Start  int `json:"start"`
	Layers int `json:"layers,omitempty"`
	Kernel int `json:"kernel,omitempty"`
	Rows   int `json:"rows_per_step"`
}

func newPlan(s Settings, steps int) plan {
	// Validating must stay a small part of a short run.
	p := plan{Steps: steps, ValidationRows: max(s.Rows*min(steps/20, 64), 32)}
	if s.ValidationTokens > 0 {
		p.ValidationRows = (s.ValidationTokens + s.Context - 1) / s.Context
	}
	p.Rates = ramps(s, knot{-1, 0}, steps)

	stages, total, before := s.Growth, 0, 0
	if len(stages) == 0 {
		stages = []Stage{{Steps: 1}}
	}
	for _, stage := range stages {
		total += stage.Steps
	}
	for _, stage := range stages {
		start := min(int(math.Round(float64(steps)*float64(before)/float64(total))), steps-1)
		p.Stages = slices.DeleteFunc(p.Stages, func(earlier period) bool { return earlier.Start == start }) // too short for a step
		p.Stages = append(p.Stages, period{start, stage.Layers, stage.Kernel, cmp.Or(stage.Batch, s.Rows)})
		before += stage.Steps
	}
	return p
}

// ramps returns the line from a knot up to the peak rate, along it, and down to 0 at the run's end.
func ramps(s Settings, from knot, steps int) []knot {
	end := float64(steps)
	top := min(from.Step+max(s.Warmup*(end-from.Step-1)*(1-from.Scale), 1), end-1)
	if s.Cooldown == 0 {
		return []knot{from, {top, 1}, {end, 1}}
	}
	return []knot{from, {top, 1}, {max(top, end*(1-s.Cooldown)), 1}, {end, 0}}
}

// extended returns the plan for more steps, when done of them are made. The
// growth steps stay; the rate climbs back to its peak and falls anew.
func (p plan) extended(s Settings, done, steps int) plan {
	last := knot{float64(done - 1), p.rateScale(done - 1)}
	past := slices.DeleteFunc(slices.Clone(p.Rates), func(k knot) bool { return k.Step >= last.Step })
	p.Steps, p.Rates = steps, slices.Concat(past, ramps(s, last, steps))
	return p
}

// rateScale is the share of the peak rates at a step, counted from 0.
func (p plan) rateScale(step int) float64 {
	at := slices.IndexFunc(p.Rates, func(k knot) bool { return k.Step > float64(step) })
	from, to := p.Rates[at-1], p.Rates[at]
	return from.Scale + (to.Scale-from.Scale)*(float64(step)-from.Step)/(to.Step-from.Step)
}

// stageOf is the index of the stage that makes a step, counted from 0.
func (p plan) stageOf(step int) int {
	index := len(p.Stages) - 1
	for index > 0 && p.Stages[index].Start > step {
		index--
	}
	return index
}

// stageEnd is the number of steps that are made when a stage ends.
func (p plan) stageEnd(index int) int {
	if index+1 < len(p.Stages) {
		return p.Stages[index+1].Start
	}
	return p.Steps
}

// TokensPerStep is the mean over a job's steps.
func (job *Job) TokensPerStep() float64 {
	const steps = 1 << 30 // enough that no stage is rounded
	return float64(newPlan(job.Settings, steps).rowsBefore(steps)) / steps * float64(job.Context)
}

// rowsBefore is the number of rows that the first steps read.
func (p plan) rowsBefore(steps int) (rows int64) {
	for i, stage := range p.Stages {
		rows += int64(max(min(steps, p.stageEnd(i))-stage.Start, 0)) * int64(stage.Rows)
	}
	return rows
}
