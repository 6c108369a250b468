package neon

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/slmlab/slmlab/slm/arch"
)

// The ways in which the weights can start.
const (
	// InitUniform draws every matrix and tap from ±1/√(fan in), as NeonBench does.
	InitUniform = "uniform"
	// InitIdentity starts each block as the identity and each convolution near the
	// present token. It learns faster.
	InitIdentity = "identity"
)

// Config is a neon213 of some size.
type Config struct {
	arch.Sizes
	Width  int    `json:"width"`
	Heads  int    `json:"heads"`
	Hidden int    `json:"hidden"` // the MLP's width
	Layers int    `json:"layers"`
	Kernel int    `json:"kernel"`         // taps in each convolution
	Init   string `json:"init,omitempty"` // InitUniform if empty
	// NoIntentGate leaves out the gate with its channels, to measure what it is worth.
	NoIntentGate bool `json:"no_intent_gate,omitempty"`
}

// Architecture implements arch.Model.
func (Config) Architecture() string { return "neon213" }

// Check implements arch.Checker.
func (c Config) Check() error {
	if err := cmp.Or(
		arch.Within(1, 1<<16, map[string]int{"width": c.Width, "heads": c.Heads, "hidden": c.Hidden}),
		arch.Within(1, 256, map[string]int{"layers": c.Layers, "kernel": c.Kernel}),
	); err != nil {
		return err
	}
	if c.Init != "" && c.Init != InitUniform && c.Init != InitIdentity {
		return fmt.Errorf("init is %q; it must be %q or %q", c.Init, InitUniform, InitIdentity)
	}
	return arch.CheckHeads(c.Width, c.Heads)
}

// streams names the convolutions after attention's input matrix, one for each block of its rows.
func (c Config) streams() []string {
	if c.NoIntentGate {
		return []string{"conv_q", "conv_k", "conv_v"}
	}
	return []string{"conv_q", "conv_k", "conv_v", "conv_i"}
}

// Size implements arch.Grower.
func (c Config) Size() (layers, kernel int) { return c.Layers, c.Kernel }

// Resized implements arch.Grower.
func (c Config) Resized(layers, kernel int) arch.Model {
	c.Layers, c.Kernel = layers, kernel
	return c
}

func (c Config) outputInit() arch.Init {
	if c.Init == InitIdentity {
		return arch.Constant(0)
	}
	return arch.FanIn
}

func (c Config) tapsInit() arch.Init {
	if c.Init != InitIdentity {
		return arch.FanIn
	}
	return func(random *rand.Rand, shape []int, i int) float64 {
		tap := 0.3 * arch.FanIn(random, shape, i)
		if i%c.Kernel == c.Kernel-1 {
			tap++
		}
		return tap
	}
}
