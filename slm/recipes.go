package slm

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/grow"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/trainer"
	"github.com/slmlab/slmlab/slm/neon"
)

// The recipes.
const (
	// DefaultRecipe reaches the lowest loss that we know of in a given number of steps.
	DefaultRecipe = "default"
	// PublishedRecipe is how neon213's authors trained it: nine stages of growth,
	// each with a fresh AdamW at a constant rate.
	PublishedRecipe = "published"
	// Kernel21Recipe follows their best run: Muon, and kernels that grow to 21.
	Kernel21Recipe = "kernel21"
)

// Recipes returns the names that Config.Recipe takes.
func Recipes() []string { return []string{DefaultRecipe, PublishedRecipe, Kernel21Recipe} }

// withRecipe fills in what c leaves to its recipe, and gives c.Model its final size.
func (c Config) withRecipe(fineTuning bool) (_ Config, err error) {
	recipe := strings.ToLower(cmp.Or(c.Recipe, DefaultRecipe))
	if !slices.Contains(Recipes(), recipe) {
		return c, fmt.Errorf("there is no recipe %q; the recipes are %s", c.Recipe, strings.Join(Recipes(), ", "))
	}
	o, start := &c.Optimizer, neon.InitIdentity
	o.Name = strings.ToLower(o.Name)
	if recipe != DefaultRecipe {
		grower, ok := c.Model.(arch.Grower)
		if !ok {
			return c, fmt.Errorf("the recipe %s grows the model, and %s cannot grow; neon213 can", recipe, c.Model.Architecture())
		}
		layers, kernel := grower.Size()
		if recipe == Kernel21Recipe {
			kernel = 21
			o.fill(Optimizer{MuonRate: 0.01, Momentum: new(0.95)})
		} else {
			start = neon.InitUniform
			o.fill(Optimizer{Name: optimizer.AdamW, Rate: 3e-4, Beta2: new(0.999), Clip: new(0.0), Warmup: new(0.0), Cooldown: new(0.0), Fresh: new(true)})
		}
		if c.Growth == nil && !fineTuning {
			c.Growth = publishedGrowth(layers, kernel)
		} else if c.Growth == nil {
			c.Growth = []Stage{{Layers: layers, Kernel: kernel, Steps: 1}}
		}
	}
	if m, ok := c.Model.(neon.Config); ok && m.Init == "" && !fineTuning {
		m.Init = start
		c.Model = m
	}

	defaults := Optimizer{
		Name: optimizer.Muon, Rate: 6e-3, MuonRate: 0.012, Beta1: new(0.8), Beta2: new(0.99), Momentum: new(0.9),
		Clip: new(1.0), Warmup: new(0.02), Cooldown: new(0.85), Fresh: new(false),
	}
	if o.Name == optimizer.AdamW {
		o.fill(Optimizer{Beta1: new(0.9), Beta2: new(0.95), Warmup: new(0.03), Cooldown: new(0.6)})
		defaults.Rate = 3e-3
	}
	defaults.Rate *= cmp.Or(c.tuning().RateScale, 1)
	if fineTuning { // full rates would wash out what the model knows
		defaults.Rate, defaults.MuonRate = defaults.Rate/4, defaults.MuonRate/4
	}
	o.fill(defaults)

	// A stage's zeros mean the model's own size, and the last stage has the final one.
	c.Growth = slices.Clone(c.Growth)
	full := c.Model
	for i, stage := range c.Growth {
		if c.Model, err = grow.Resized(full, stage.Layers, stage.Kernel); err != nil {
			return c, fmt.Errorf("growth stage %d: %w", i+1, err)
		}
		if grower, ok := c.Model.(arch.Grower); ok {
			c.Growth[i].Layers, c.Growth[i].Kernel = grower.Size()
		}
	}
	return c, nil
}

// tuning returns the model's own defaults for c's optimizer, if it has any.
func (c Config) tuning() arch.Tuning {
	if tuner, ok := c.Model.(arch.Tuner); ok {
		return tuner.Tuning(cmp.Or(c.Optimizer.Name, optimizer.Muon))
	}
	return arch.Tuning{}
}

// publishedGrowth starts with half the layers and no convolution, adds the layers
// one by one, then widens the kernel two taps at a time.
func publishedGrowth(layers, kernel int) (stages []Stage) {
	for n := (layers + 1) / 2; n <= layers; n++ {
		stages = append(stages, Stage{Layers: n, Kernel: 1, Steps: 3000})
	}
	for k := 3; k <= kernel+1 && kernel > 1; k += 2 {
		stages = append(stages, Stage{Layers: layers, Kernel: min(k, kernel), Steps: 3000})
	}
	stages[0].Steps, stages[len(stages)-1].Steps = 5000, 5000
	return stages
}

// fill takes from defaults whatever o does not set.
func (o *Optimizer) fill(d Optimizer) {
	*o = Optimizer{
		Name: cmp.Or(o.Name, d.Name), Rate: cmp.Or(o.Rate, d.Rate), MuonRate: cmp.Or(o.MuonRate, d.MuonRate),
		Beta1: cmp.Or(o.Beta1, d.Beta1), Beta2: cmp.Or(o.Beta2, d.Beta2), Momentum: cmp.Or(o.Momentum, d.Momentum),
		Clip: cmp.Or(o.Clip, d.Clip), Warmup: cmp.Or(o.Warmup, d.Warmup), Cooldown: cmp.Or(o.Cooldown, d.Cooldown),
		Fresh: cmp.Or(o.Fresh, d.Fresh), Groups: o.Groups,
	}
}

// defaultDecay is the weight decay of a model that names none.
const defaultDecay = 0.01

// settings checks a filled-in config's optimizer and growth, and words them for the trainer.
func (c Config) settings(weights []arch.Weight) (s trainer.Settings, err error) {
	o := c.Optimizer
	check := func(name string, value, below float64, rule string) {
		if err == nil && !(value >= 0 && value < below) {
			err = fmt.Errorf("%s is %g; it must be %s", name, value, rule)
		}
	}
	nonNegative := func(name string, value float64) { check(name, value, math.Inf(1), "finite and not negative") }
	nonNegative("rate", o.Rate)
	nonNegative("muon_rate", o.MuonRate)
	nonNegative("clip", *o.Clip)
	check("beta1", *o.Beta1, 1, "at least 0 and below 1")
	check("beta2", *o.Beta2, 1, "at least 0 and below 1")
	check("momentum", *o.Momentum, 1, "at least 0 and below 1")
	check("warmup", *o.Warmup, math.Nextafter(1, 2), "a share of the steps, from 0 to 1")
	check("cooldown", *o.Cooldown, math.Nextafter(1, 2), "a share of the steps, from 0 to 1")

	groups, tuned := map[string]optimizer.Group{}, c.tuning().Groups
	for _, w := range weights {
		own := cmp.Or(tuned[w.Group], arch.Group{RateScale: 1, Decay: defaultDecay})
		set := o.Groups[w.Group]
		groups[w.Group] = optimizer.Group{Rate: *cmp.Or(set.Rate, new(o.Rate*own.RateScale)), Decay: *cmp.Or(set.Decay, &own.Decay)}
		nonNegative("the rate of the group "+w.Group, groups[w.Group].Rate)
		nonNegative("the decay of the group "+w.Group, groups[w.Group].Decay)
	}
	for name := range o.Groups {
		if _, ok := groups[name]; !ok {
			return s, fmt.Errorf("this model has no optimizer group %q; it has %s", name, strings.Join(slices.Sorted(maps.Keys(groups)), ", "))
		}
	}
	if o.Name != optimizer.Muon && o.Name != optimizer.AdamW {
		return s, fmt.Errorf("the optimizer is %q; it must be %s or %s", o.Name, optimizer.Muon, optimizer.AdamW)
	}

	growth := slices.Clone(c.Growth)
	for i, stage := range growth {
		if stage.Steps < 1 || stage.Steps > mostSteps || stage.Batch < 0 || stage.Batch > mostRows {
			return s, fmt.Errorf("growth stage %d needs steps from 1 to %d, and a batch, if any, up to %d", i+1, mostSteps, mostRows)
		} else if i > 0 && (stage.Layers < growth[i-1].Layers || stage.Kernel < growth[i-1].Kernel) {
			return s, fmt.Errorf("growth stage %d has %d layers and kernel %d, after %d and %d; a model can only grow",
				i+1, stage.Layers, stage.Kernel, growth[i-1].Layers, growth[i-1].Kernel)
		}
		growth[i].Batch *= c.Accumulate
	}
	if len(growth) == 0 {
		growth = nil
	}
	return trainer.Settings{
		Seed: c.Seed, Rows: c.Batch * c.Accumulate, Warmup: *o.Warmup, Cooldown: *o.Cooldown, Growth: growth, FreshOptimizer: *o.Fresh,
		Optimizer: optimizer.Settings{
			Name: o.Name, Groups: groups, Beta1: *o.Beta1, Beta2: *o.Beta2, MuonRate: o.MuonRate, Momentum: *o.Momentum, Clip: *o.Clip,
		},
	}, err
}
