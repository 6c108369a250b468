package slm_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// scaledBigram has a number in its code that is not among its settings.
type scaledBigram struct {
	arch.Sizes
	scale float64
}

func (scaledBigram) Architecture() string { return "scaled" }

func (m scaledBigram) Forward(p arch.Pass, tokens *graph.Node) (hidden, head *graph.Node) {
	table := p.Embedding("table", arch.FanIn, m.Vocab, 8, false)
	return graph.MulScalar(layers.Embed(table, tokens, p.DType), m.scale), table
}

func namedRun(t *testing.T) slm.Config {
	dir := t.TempDir()
	t.Setenv("SLMLAB_CACHE", filepath.Join(dir, "cache"))
	data := filepath.Join(dir, "text.txt")
	testkit.Check(t, os.WriteFile(data, []byte(strings.Repeat("red and blue. ", 200)), 0o666))
	return slm.Config{
		Model: scaledBigram{arch.Sizes{Context: 8}, 1}, Data: []string{data}, Steps: 6, Batch: 2, Device: "cpu", Out: filepath.Join(dir, "runs", "one"),
	}
}

func TestEnsureNeverReturnsAStaleModel(t *testing.T) {
	c := namedRun(t)
	original, losses := c, []float64{}
	for _, step := range []struct {
		name   string
		change func()
		trains bool
	}{
		{"nothing yet", func() {}, true},
		{"the seed", func() { c.Seed = 1 }, true},
		{"more steps", func() { c.Steps = 8 }, true},
		{"the code", func() { c.Model = scaledBigram{arch.Sizes{Context: 8}, 2} }, true},
		{"all undone", func() { c = original }, false},
		{"the data", func() { testkit.Check(t, os.WriteFile(c.Data[0], []byte(strings.Repeat("green! ", 500)), 0o666)) }, true},
		{"a damaged model", func() { testkit.Check(t, os.Truncate(filepath.Join(c.Out, "model.safetensors"), 20)) }, false},
	} {
		step.change()
		if stale := testkit.Must(slm.Recall(t.Context(), c)); stale != nil {
			t.Fatalf("%s: a model is recalled", step.name)
		}
		result := testkit.Must(slm.Ensure(t.Context(), c))
		if trained := result.Resumed == 0; trained != step.trains || slices.Contains(losses, result.ValidationLoss) == step.trains {
			t.Errorf("%s: went on from step %d, to a loss of %v after %v", step.name, result.Resumed, result.ValidationLoss, losses)
		}
		losses = append(losses, result.ValidationLoss)

		harmless := c
		harmless.SampleEvery, harmless.SaveEvery = 3, 2
		again := testkit.Must(slm.Recall(t.Context(), harmless))
		if again == nil || again.ValidationLoss != result.ValidationLoss || len(again.History) != c.Steps ||
			!slices.Equal(testkit.Must(again.Model.Weight("table")).Values, testkit.Must(result.Model.Weight("table")).Values) {
			t.Fatalf("%s: recalled %+v", step.name, again)
		}
	}
	if kept := testkit.Must(filepath.Glob(c.Out + "*/model.safetensors")); len(kept) != 5 {
		t.Errorf("five runs were trained, and these are left: %v", kept)
	}
}

func TestEnsureLeavesOtherFoldersAlone(t *testing.T) {
	c := namedRun(t)
	testkit.Must(slm.Train(t.Context(), c))
	c.Seed = 1
	if _, err := slm.Ensure(t.Context(), c); err == nil || !strings.Contains(err.Error(), "another name") {
		t.Errorf("got %v", err)
	}
	if c.Seed = 0; testkit.Must(slm.Train(t.Context(), c)).Resumed != c.Steps {
		t.Error("the folder's own run is gone")
	}
}

// stopAtFirstStep cancels a run.
type stopAtFirstStep struct {
	slm.Quiet
	stop func()
}

func (s stopAtFirstStep) Step(slm.Metrics, int) { s.stop() }

func TestEnsureGoesOnAfterAnInterrupt(t *testing.T) {
	c := namedRun(t)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	c.Progress = stopAtFirstStep{stop: stop}
	if _, err := slm.Ensure(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if testkit.Must(slm.Recall(t.Context(), c)) != nil {
		t.Error("half a run is recalled")
	}
	if result := testkit.Must(slm.Ensure(t.Context(), c)); result.Resumed == 0 || result.Resumed == c.Steps || len(result.History) != c.Steps {
		t.Errorf("went on from step %d, with %d steps in all", result.Resumed, len(result.History))
	}
}
