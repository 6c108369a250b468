package cli

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/slm"
)

type compareCommand struct {
	Runs   []string `arg:"" name:"run" sep:"none" help:"Presets (${presets}), or config files that end in .toml. Flags apply to all of them."`
	Tokens *int64   `placeholder:"N" help:"Tokens that each trains on. Default: as many as the first would, in its --steps."`
	Out    string   `default:"runs/compare" placeholder:"DIR" help:"Folder for the runs, compare.json and compare.html."`
	trainingFlags
}

func (c compareCommand) Run(e *env) error {
	contest := slm.Contest{Out: c.Out}
	if c.Tokens != nil {
		if contest.Tokens = *c.Tokens; contest.Tokens < 1 || c.Steps != nil {
			return errors.New("--tokens must be more than 0, and cannot go with --steps")
		}
	}
	for _, run := range c.Runs {
		name, source := strings.ToLower(run), presetFlags{Preset: &run}
		if strings.EqualFold(filepath.Ext(run), ".toml") {
			name, source = stem(run), presetFlags{Config: run}
		}
		settings, err := source.settings(e, c)
		if err != nil {
			return err
		}
		config, err := settings.Config()
		if config.Progress = e.progress; err != nil {
			return fmt.Errorf("%s: %w", run, err)
		}
		contest.Entrants = append(contest.Entrants, slm.Entrant{Name: name, Config: c.rateOverFile(config)})
	}
	comparison, err := slm.Compare(e.ctx, contest)
	if err != nil {
		return err
	} else if !slices.ContainsFunc(comparison.Runs, func(s slm.Standing) bool { return !s.Diverged }) {
		return errors.New("every run diverged; lower --rate and --muon-rate")
	}
	curves := filepath.Join(c.Out, "compare.html")
	if err := e.writePage(curves, figure.ByTokens(comparison), figure.BySeconds(comparison)); err != nil {
		return err
	}
	table := kernel.Standings(comparison)
	for i := range comparison.Runs {
		comparison.Runs[i].History = nil // compare.json has them
	}
	return e.print(struct {
		slm.Comparison
		Out    string `json:"out"`
		Curves string `json:"curves"`
	}{comparison, c.Out, curves}, "%s\nthe curves are in %s\n", table, curves)
}
