package slm_test

import (
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// contest has entrants whose steps differ in size: 32, 64, and 32 and then 96 tokens.
func contest(t *testing.T) slm.Contest {
	neon := smallRun(t, testkit.Neon())
	delta, growing := neon, neon
	delta.Model, delta.Batch = testkit.Delta(), 4
	growing.Growth = []slm.Stage{{Layers: 1, Steps: 1}, {Batch: 6, Steps: 1}}
	return slm.Contest{Out: neon.Out, Tokens: 640, Entrants: []slm.Entrant{{Name: "neon", Config: neon}, {Name: "delta", Config: delta}, {Name: "growing", Config: growing}}}
}

func TestAComparisonGivesAllTheSameTokensAndGoesOn(t *testing.T) {
	c := contest(t)
	unsaved := c
	unsaved.Out = ""
	want := testkit.Must(slm.Compare(t.Context(), unsaved))

	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var steps []int
	c.Entrants[1].Progress = &listener{onStep: func(step int) {
		if steps = append(steps, step); len(steps) == 4 {
			stop()
		}
	}}
	if _, err := slm.Compare(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping gave %v", err)
	}
	got := testkit.Must(slm.Compare(t.Context(), c))
	for i, run := range got.Runs {
		last := run.History[len(run.History)-1]
		if last.Tokens != 640 || run.ValidationLoss != want.Runs[i].ValidationLoss || run.PeakGiB <= 0 || math.Abs(run.TokensPerSecond*run.Seconds-640) > 1e-6 {
			t.Errorf("%s read %d tokens and ended with %v, want %v; its peak is %v", run.Name, last.Tokens, run.ValidationLoss, want.Runs[i].ValidationLoss, run.PeakGiB)
		}
	}

	inside := c
	inside.Out = filepath.Join(c.Out, "neon")
	if _, err := slm.Compare(t.Context(), inside); err == nil || !strings.Contains(err.Error(), "folder of one run") {
		t.Errorf("comparing inside a run gave %v", err)
	}
	again := testkit.Must(slm.Compare(t.Context(), c))
	file := testkit.Must(os.Open(filepath.Join(c.Out, slm.ComparisonFile)))
	defer file.Close()
	if stored := testkit.Must(slm.ReadComparison(file)); len(steps) != 10 || !reflect.DeepEqual(again, got) || !reflect.DeepEqual(stored, got) {
		t.Errorf("delta made the steps %v, or the comparison changed when repeated or stored", steps)
	}
}

func TestAComparisonOutlivesADivergedRunAndThinsALongOne(t *testing.T) {
	c := contest(t)
	c.Tokens, c.Entrants = 32*250, []slm.Entrant{c.Entrants[1], c.Entrants[0]}
	c.Entrants[0].Optimizer.Rate = 1e30
	runs := testkit.Must(slm.Compare(t.Context(), c)).Runs
	whole, kept := testkit.Must(slm.ReadMetrics(filepath.Join(c.Out, "neon"))), runs[1].History
	mean := (*whole[3].Loss + *whole[4].Loss + *whole[5].Loss) / 3
	if !runs[0].Diverged || runs[1].Diverged || len(kept) > 100 || kept[len(kept)-1].Step != 250 || kept[1].Step != 6 || math.Abs(*kept[1].Loss-mean) > 1e-9 {
		t.Errorf("diverged: %v and %v; %d steps are kept, the second of them %+v", runs[0].Diverged, runs[1].Diverged, len(kept), kept[1])
	}
}

func TestAnUnfairComparisonIsRefusedBeforeItStarts(t *testing.T) {
	for want, change := range map[string]func(c *slm.Contest, last *slm.Entrant){
		"--seed":              func(_ *slm.Contest, e *slm.Entrant) { e.Seed++ },
		"--data":              func(_ *slm.Contest, e *slm.Entrant) { e.Data = e.Validation },
		"--max-tokens":        func(_ *slm.Contest, e *slm.Entrant) { e.MaxTokens = 500 },
		"--validation-tokens": func(_ *slm.Contest, e *slm.Entrant) { e.ValidationTokens = 16 },
		"devices is 2":        func(_ *slm.Contest, e *slm.Entrant) { e.Devices = 2 },
		"at the least":        func(_ *slm.Contest, e *slm.Entrant) { e.MemoryLimit = "1kB" },
		"no embeddings":       func(_ *slm.Contest, e *slm.Entrant) { e.Embeddings = "absent.safetensors" },
		"two runs":            func(_ *slm.Contest, e *slm.Entrant) { e.Name = "NEON" },
		"run folder":          func(_ *slm.Contest, e *slm.Entrant) { e.Name = "../x" },
		"standard input":      func(_ *slm.Contest, e *slm.Entrant) { e.Data = []string{"-"} },
		"growing: there is":   func(_ *slm.Contest, e *slm.Entrant) { e.Recipe = "none" },
		"are 0 steps":         func(c *slm.Contest, _ *slm.Entrant) { c.Tokens = 20 },
		"nothing":             func(c *slm.Contest, _ *slm.Entrant) { c.Entrants = nil },
	} {
		c := contest(t)
		change(&c, &c.Entrants[2])
		_, err := slm.Compare(t.Context(), c)
		if _, started := os.Stat(c.Out); err == nil || !strings.Contains(err.Error(), want) || started == nil {
			t.Errorf("got the error %v, want one with %q and no folder", err, want)
		}
	}
}
