package deltaslm

import (
	"cmp"
	"fmt"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
)

// None is the basis of a model without surfaces: a plain looped transformer.
const None layers.Basis = "none"

// mostPasses bounds the size of the graph, in which every pass is written out.
const mostPasses = 256

// Config is a DeltaSLM of some size.
type Config struct {
	arch.Sizes
	Width           int          `json:"width"`
	Heads           int          `json:"heads"`
	Hidden          int          `json:"hidden"`       // the MLP's width
	Passes          []int        `json:"passes"`       // how often each stage runs its layer
	DepthCycles     []float64    `json:"depth_cycles"` // for each stage, the most cycles that a depth wave starts with
	Order           int          `json:"order"`        // harmonics in a surface
	State           int          `json:"state"`        // the tracker's channels
	Basis           layers.Basis `json:"basis"`        // layers.Triangle, layers.Sine or None
	Tracker         bool         `json:"tracker"`
	RoPE            bool         `json:"rope"`
	FrozenEmbedding bool         `json:"frozen_embedding"`
	Dropout         float64      `json:"dropout,omitempty"` // on the embedding and each residual branch
}

// Architecture implements arch.Model.
func (Config) Architecture() string { return "deltaslm" }

// SeparatesDocuments implements arch.Packer.
func (Config) SeparatesDocuments() {}

// Tuning implements arch.Tuner. The decays are the authors'.
func (c Config) Tuning(optimizer string) arch.Tuning {
	scale, amplitude, wave := 1.0/3, 0.3, 1.0
	if c.FrozenEmbedding && optimizer == "muon" { // AdamW's base is then only gains and biases, which gain by a high rate
		scale, amplitude, wave = 5, 1.0/750, 1.0/75
	}
	return arch.Tuning{RateScale: scale, Groups: map[string]arch.Group{
		arch.BaseGroup: {RateScale: 1, Decay: 0.1},
		AmplitudeGroup: {RateScale: amplitude, Decay: 0.01},
		FrequencyGroup: {RateScale: wave},
		PhaseGroup:     {RateScale: wave},
	}}
}

// Check implements arch.Checker.
func (c Config) Check() error {
	total, least := 0, 1
	for _, passes := range c.Passes {
		total, least = total+min(passes, mostPasses+1), min(least, passes)
	}
	if err := cmp.Or(
		arch.Within(1, 1<<16, map[string]int{"width": c.Width, "heads": c.Heads, "hidden": c.Hidden}),
		arch.Within(1, mostPasses, map[string]int{"a stage's number of passes": least, "the sum of passes": total}),
	); err != nil {
		return err
	}
	switch {
	case c.Basis != layers.Triangle && c.Basis != layers.Sine && c.Basis != None:
		return fmt.Errorf("basis is %q; it must be %q, %q or %q", c.Basis, layers.Triangle, layers.Sine, None)
	case c.Basis != None && len(c.DepthCycles) != len(c.Passes):
		return fmt.Errorf("passes has %d stages and depth_cycles has %d; give depth_cycles one number for each stage", len(c.Passes), len(c.DepthCycles))
	case c.Basis != None && (c.Order < 1 || c.Order > max(c.Width, 256)): // or the waves could dwarf the stored weights
		return fmt.Errorf("order is %d; at this width it must be from 1 to %d", c.Order, max(c.Width, 256))
	case c.Tracker && c.Basis == None:
		return fmt.Errorf("the tracker bends surfaces, and basis %q has none; set tracker to false", None)
	case c.Tracker && (c.State < 1 || c.State > 1<<16 || c.State%layers.TrackerHeadSize != 0):
		return fmt.Errorf("state is %d; it must be a multiple of %d, up to %d", c.State, layers.TrackerHeadSize, 1<<16)
	case !(c.Dropout >= 0 && c.Dropout < 1):
		return fmt.Errorf("dropout is %g; it must be at least 0 and below 1", c.Dropout)
	}
	return arch.CheckHeads(c.Width, c.Heads)
}
