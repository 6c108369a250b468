package slm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/gomlx/compute/support/xslices"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// An Entrant is one of the runs of a comparison. Compare sets its Steps and Out.
type Entrant struct {
	Name string
	Config
}

// Contest describes a comparison.
type Contest struct {
	// Entrants must agree on the data, the tokenizer and the seed.
	Entrants []Entrant
	// Tokens is what each trains on, to the nearest step. The default is what the first would on its own.
	Tokens int64
	// Out gets a run folder for each entrant, as from Ensure, and ComparisonFile. Without it nothing is saved.
	Out string
}

// Compare trains the entrants one after another on the same budget. All are checked before the first
// starts, and one that diverges does not stop the rest. Called again, it goes on where it stopped.
func Compare(ctx context.Context, c Contest) (Comparison, error) {
	return device.TryValue(func() (Comparison, error) { return compare(ctx, c) })
}

func compare(ctx context.Context, c Contest) (Comparison, error) {
	if err := c.level(ctx); err != nil {
		return Comparison{}, err
	}
	comparison := Comparison{Format: comparisonFormat, Tokens: c.Tokens, Seed: c.Entrants[0].Seed}
	for i, entrant := range c.Entrants {
		orQuiet(entrant.Progress).Note(fmt.Sprintf("%s, %d of %d, on %s tokens", entrant.Name, i+1, len(c.Entrants), humanize.Comma(c.Tokens)))
		standing, err := entrant.run(ctx)
		if err != nil {
			return Comparison{}, fmt.Errorf("%s: %w", entrant.Name, err)
		}
		comparison.Runs = append(comparison.Runs, standing)
	}
	if c.Out == "" {
		return comparison, nil
	}
	return comparison, comparison.write(c.Out)
}

// level checks the entrants, and gives them the same tokens to train and to validate on.
func (c *Contest) level(ctx context.Context) error {
	switch {
	case len(c.Entrants) == 0:
		return errors.New("there is nothing to compare; name some presets or config files")
	case c.Tokens < 0:
		return fmt.Errorf("tokens is %d; it must be more than 0", c.Tokens)
	case c.Out != "" && datasets.IsRun(c.Out):
		return fmt.Errorf("%s is the folder of one run; choose another with --out", c.Out)
	}
	c.Entrants = slices.Clone(c.Entrants)
	var first []term
	for i := range c.Entrants {
		e := &c.Entrants[i]
		switch {
		case !filepath.IsLocal(e.Name) || e.Name == "." || strings.ContainsAny(e.Name, `/\~`):
			return fmt.Errorf("the name %q cannot be that of a run folder; leave out / \\ and ~", e.Name)
		case slices.ContainsFunc(c.Entrants[:i], func(other Entrant) bool { return strings.EqualFold(other.Name, e.Name) }):
			return fmt.Errorf("two runs are named %s; rename one", e.Name)
		case slices.Contains(slices.Concat(e.Data, e.Validation), "-"):
			return errors.New("standard input can be read by only one run; save it as a file")
		}
		job, err := e.check(ctx)
		if err != nil {
			return fmt.Errorf("%s: %w", e.Name, err)
		}
		if i == 0 {
			first, c.Tokens = e.terms(job), cmp.Or(c.Tokens, int64(float64(job.Steps)*job.TokensPerStep()))
		}
		for j, own := range e.terms(job) {
			if fmt.Sprint(own.value) != fmt.Sprint(first[j].value) {
				return fmt.Errorf("%s and %s differ in their %s, so their losses cannot be compared; give both the same with --%[3]s", c.Entrants[0].Name, e.Name, own.flag)
			}
		}
		steps := math.Round(float64(c.Tokens) / job.TokensPerStep())
		if steps < 1 || steps > mostSteps {
			return fmt.Errorf("%s reads %.0f tokens a step, so %d tokens are %.0f steps; there must be from 1 to %d", e.Name, job.TokensPerStep(), c.Tokens, steps, mostSteps)
		}
		e.Steps, e.Out, e.noSample = int(steps), "", true
		if c.Out != "" {
			e.Out = filepath.Join(c.Out, e.Name)
		}
	}
	for i := range c.Entrants {
		c.Entrants[i].ValidationTokens = cmp.Or(c.Entrants[i].ValidationTokens, int(min(max(c.Tokens/20, 1<<15), 1<<20)))
	}
	return nil
}

// check tries all of an entrant but its data, without notes, and returns its job.
func (e *Entrant) check(ctx context.Context) (*trainer.Job, error) {
	defer func(progress Progress) { e.Progress = progress }(e.Progress)
	e.Progress = withoutNotes{orQuiet(e.Progress)}
	job, err := e.placedJob(ctx)
	if err == nil {
		_, err = e.givenWeights(ctx, job)
	}
	return job, err
}

// A term is a setting that the entrants must agree on, under the name of its flag.
type term struct {
	flag  string
	value any
}

func (e *Entrant) terms(job *trainer.Job) []term {
	return []term{
		{"data", xslices.Map(e.Data, filepath.Clean)}, {"validation", xslices.Map(e.Validation, filepath.Clean)},
		{"validation-tokens", e.ValidationTokens}, {"field", e.Field}, {"max-tokens", e.MaxTokens}, {"max-files", e.MaxFiles},
		{"tokenizer", job.Tokenizer.Fingerprint()}, {"seed", e.Seed},
	}
}

// run trains an entrant, unless that is done, and sums it up.
func (e Entrant) run(ctx context.Context) (Standing, error) {
	var result *Result
	var err error
	if e.Out == "" {
		result, err = Train(ctx, e.Config)
	} else if result, err = Recall(ctx, e.Config); result == nil && err == nil {
		result, err = Ensure(ctx, e.Config)
	}
	if errors.Is(err, ErrDiverged) {
		orQuiet(e.Progress).Note(e.Name + ": " + ErrDiverged.Error())
		return Standing{Name: e.Name, Diverged: true}, nil
	} else if err != nil {
		return Standing{}, err
	}
	weights, err := arch.Weights(result.Model.Config())
	last := result.History[len(result.History)-1]
	return Standing{
		Name: e.Name, Parameters: arch.Trained(weights), PeakGiB: result.PeakGiB, TokensPerSecond: float64(last.Tokens) / result.Seconds,
		Seconds: result.Seconds, ValidationLoss: result.ValidationLoss, Skipped: result.Skipped, History: thinned(result.History),
	}, err
}
