package slm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/deltaslm"
	"github.com/slmlab/slmlab/slm/neon"
)

// DefaultPreset trains in about a minute on two cores.
const DefaultPreset = "neon213-tiny"

// The sizes of the named tokenizers.
const (
	bytesVocab   = 257
	gpt2Vocab    = 50257
	gpt216kVocab = 16384
)

func presets() map[string]Config {
	// The authors' six models differ only in these.
	delta := func(passes []int, cycles []float64, basis layers.Basis, tracker bool) Config {
		return Config{Steps: 3000, Batch: 8, Model: deltaslm.Config{
			Sizes: arch.Sizes{Context: 1024, Vocab: gpt2Vocab}, Width: 768, Heads: 12, Hidden: 2048, Order: 64, State: 64,
			Passes: passes, DepthCycles: cycles, Basis: basis, Tracker: tracker, RoPE: true, FrozenEmbedding: true,
		}}
	}
	return map[string]Config{
		"neon213": {Steps: 31000, Batch: 64, Model: neon.Config{
			Sizes: arch.Sizes{Context: 256, Vocab: gpt216kVocab}, Width: 384, Heads: 6, Hidden: 1536, Layers: 8, Kernel: 9,
		}},
		"neon213-tiny": {Steps: 600, Batch: 8, Model: neon.Config{
			Sizes: arch.Sizes{Context: 128, Vocab: bytesVocab}, Width: 96, Heads: 3, Hidden: 256, Layers: 3, Kernel: 5,
		}},
		"neon213-mini": {
			Steps: 3600, Batch: 64, Growth: []Stage{{Layers: 3, Kernel: 3, Steps: 1}, {Kernel: 3, Steps: 1}, {Steps: 2}},
			Model: neon.Config{Sizes: arch.Sizes{Context: 256, Vocab: gpt216kVocab}, Width: 256, Heads: 4, Hidden: 640, Layers: 6, Kernel: 9},
		},
		"deltaslm-mini": {Steps: 3600, Batch: 64, Model: deltaslm.Config{
			Sizes: arch.Sizes{Context: 256, Vocab: gpt216kVocab}, Width: 256, Heads: 4, Hidden: 768, Order: 32, State: 32,
			Passes: []int{3, 6, 3}, DepthCycles: []float64{2, 4, 2}, Basis: layers.Triangle, Tracker: true, RoPE: true,
		}},
		"single-layer":      delta([]int{1}, []float64{2}, deltaslm.None, false),
		"simple-loop":       delta([]int{24}, []float64{8}, deltaslm.None, false),
		"deep-24":           delta(slices.Repeat([]int{1}, 24), slices.Repeat([]float64{2}, 24), deltaslm.None, false),
		"deltaslm-sine":     delta([]int{24}, []float64{8}, layers.Sine, false),
		"deltaslm-triangle": delta([]int{24}, []float64{8}, layers.Triangle, true),
		"deltaslm":          delta([]int{6, 12, 6}, []float64{2, 4, 2}, layers.Triangle, true),
		"deltaslm-tiny": {Steps: 500, Batch: 8, Model: deltaslm.Config{
			Sizes: arch.Sizes{Context: 128, Vocab: bytesVocab}, Width: 96, Heads: 3, Hidden: 192, Order: 16, State: 16,
			Passes: []int{4}, DepthCycles: []float64{2}, Basis: layers.Triangle, Tracker: true, RoPE: true,
		}},
	}
}

// Presets returns the names that Preset takes.
func Presets() []string { return slices.Sorted(maps.Keys(presets())) }

// Preset returns a ready run, for Train as it is or changed.
func Preset(name string) (Config, error) {
	c, ok := presets()[strings.ToLower(name)]
	if !ok {
		return c, fmt.Errorf("there is no preset %q; the presets are %s", name, strings.Join(Presets(), ", "))
	}
	return c, nil
}
