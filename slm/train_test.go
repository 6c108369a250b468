package slm_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func TestBothModelsLearnWithBothOptimizers(t *testing.T) {
	for _, m := range []arch.Model{testkit.Neon(), testkit.Delta()} {
		for _, o := range []struct{ name, dtype string }{{"adamw", "fp32"}, {"muon", "bf16"}} {
			c := smallRun(t, m)
			c.Steps, c.Batch, c.DType, c.SampleEvery, c.Optimizer = 60, 8, o.dtype, 25, slm.Optimizer{Name: o.name, Rate: 0.03}
			result := mustTrain(t, c)
			if first, last := *result.History[0].Loss, *result.History[59].Loss; last > first/2 || result.ValidationLoss > 0.85*first {
				t.Errorf("%s with %v: the loss went from %.2f to %.2f, and %.2f in validation", m.Architecture(), o, first, last, result.ValidationLoss)
			}
			if samples := c.Progress.(*listener).samples; !slices.Equal(samples, []int{25, 50, 60}) || result.Sample == "" {
				t.Errorf("there were samples at %v", samples)
			}
		}
	}
}

func TestMemorySettingsDoNotChangeTheUpdate(t *testing.T) {
	delta := testkit.Delta()
	delta.Dropout = 0.1
	for _, m := range []arch.Model{testkit.Neon(), delta} {
		c := smallRun(t, m)
		c.Steps, c.Batch = 3, 8
		whole := mustTrain(t, c)
		want := weightsIn(t, c.Out)
		need := testkit.Must(c.Memory())
		for name, change := range map[string]func(*slm.Config){
			"4 × 2":     func(c *slm.Config) { c.Batch, c.Accumulate = 2, 4 },
			"recompute": func(c *slm.Config) { c.Recompute = true },
			"a limit":   func(c *slm.Config) { c.MemoryLimit = fmt.Sprint(need.Total - need.Activations*3/4) },
		} {
			c := c
			c.Out = filepath.Join(t.TempDir(), "run")
			change(&c)
			if less := testkit.Must(c.Memory()); less.Activations >= need.Activations {
				t.Errorf("%s needs no less memory: %+v", name, less)
			}
			if got := mustTrain(t, c); math.Abs(*got.History[2].Loss-*whole.History[2].Loss) > 1e-5 {
				t.Errorf("%s: the loss is %v, want %v", name, *got.History[2].Loss, *whole.History[2].Loss)
			}
			for weight, got := range weightsIn(t, c.Out) {
				if distance := testkit.Distance(got.Floats(), want[weight].Floats()); distance > 1e-4 {
					t.Errorf("%s of %s: %s is off by %.2g", name, m.Architecture(), weight, distance)
				}
			}
		}
	}
}

func TestEachGroupHasItsOwnRate(t *testing.T) {
	m := testkit.Delta()
	m.FrozenEmbedding = true
	c := smallRun(t, m)
	c.Embeddings, c.Optimizer.Groups = "random", map[string]slm.Group{"phase": {Rate: new(0.0)}}
	mustTrain(t, c)
	first, last := testkit.Weights(m, c.Seed), weightsIn(t, c.Out)
	for _, w := range testkit.Must(arch.Weights(m)) {
		if moved := !slices.Equal(first[w.Name].Floats(), last[w.Name].Floats()); moved == (w.Frozen || w.Group == "phase") {
			t.Errorf("%s moved: %v", w.Name, moved)
		}
	}

	// The frozen table is in the run once, and the best model finds it there.
	stored, _, err := tensor.Read(filepath.Join(c.Out, "checkpoints", "step-000000008.safetensors"))
	testkit.Check(t, err)
	if maps.Copy(stored, weightsIn(t, filepath.Join(c.Out, "best"))); stored["embedding"].Data != nil {
		t.Error("the frozen embedding is stored again")
	}
	if table := testkit.Must(testkit.Must(slm.Load(filepath.Join(c.Out, "best"))).Weight("embedding")); !slices.Equal(table.Values, first["embedding"].Floats()) {
		t.Error("the best model has another embedding")
	}
}

func TestTheBestModelIsKept(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Steps, c.Batch, c.ValidateEvery, c.Optimizer.Rate = 150, 8, 10, 0.03 // long enough to overfit
	best := slices.MinFunc(mustTrain(t, c).History, func(a, b slm.Metrics) int {
		return cmp.Compare(*cmp.Or(a.ValidationLoss, new(99.0)), *cmp.Or(b.ValidationLoss, new(99.0)))
	})
	kept := weightsIn(t, filepath.Join(c.Out, "best"))
	c.Out = filepath.Join(t.TempDir(), "again")
	stopAt(t, c, best.Step)
	if tensor.Checksum(kept) != tensor.Checksum(weightsIn(t, c.Out)) {
		t.Errorf("best/ is not the model of step %d", best.Step)
	}
}

// fragile is a user's own model. Its loss is not finite in a batch with the token Poison.
type fragile struct {
	arch.Sizes
	Poison int32 `json:"poison"`
}

func (fragile) Architecture() string { return "fragile" }

func (f fragile) Forward(p arch.Pass, tokens *Node) (hidden, head *Node) {
	table := p.Embedding("table", arch.FanIn, f.Vocab, 8, false)
	x := layers.Linear(p.Conv(layers.Embed(table, tokens, p.DType), p.Weight("taps", arch.FanIn, 8, 2)), p.Weight("mix", arch.FanIn, 8, 8))
	healthy := ConvertDType(NotEqual(tokens, Const(tokens.Graph(), f.Poison)), p.DType)
	return Div(x, InsertAxes(healthy, -1)), table
}

func TestAUsersModelTrainsLoadsAndSkipsBadSteps(t *testing.T) {
	comma := testkit.Must(tokenizer.Load(t.Context(), "bytes")).Encode(",")[0]
	c := smallRun(t, fragile{arch.Sizes{Context: 16}, comma})
	c.Steps, c.Batch = 38, 1 // two epochs of 19 rows, of which 3 have a comma
	result := mustTrain(t, c)
	if logged := len(slices.DeleteFunc(result.History, func(m slm.Metrics) bool { return m.Loss != nil })); result.Skipped != 6 || logged != 6 {
		t.Errorf("%d steps were skipped and %d logged so, want 6", result.Skipped, logged)
	}
	if _, err := slm.Load(c.Out); err == nil {
		t.Error("an unknown architecture was loaded")
	}
	loaded := testkit.Must(slm.Load(c.Out, slm.Options{Architectures: []arch.Model{fragile{}}, Device: "cpu"}))
	if got, want := testkit.Must(loaded.Score(t.Context(), "light", 0)), testkit.Must(result.Model.Score(t.Context(), "light", 0)); !slices.Equal(got.LogProbs, want.LogProbs) {
		t.Errorf("the loaded model scores %v, want %v", got.LogProbs, want.LogProbs)
	}
}

func TestDivergenceStopsAndKeepsTheLastGoodCheckpoint(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Steps, c.SaveEvery = 200, 1
	c.Optimizer = slm.Optimizer{Name: "adamw", Rate: 1e4, Warmup: new(1.0), Groups: map[string]slm.Group{"base": {Decay: new(1.0)}}}
	if _, err := slm.Train(t.Context(), c); !errors.Is(err, slm.ErrDiverged) || !strings.Contains(err.Error(), "--rate") {
		t.Fatalf("got the error %v", err)
	}
	for _, logProb := range testkit.Must(testkit.Must(slm.Load(c.Out, slm.Options{Device: "cpu"})).Score(t.Context(), "The rays", 0)).LogProbs {
		if !(logProb > -math.MaxFloat32) {
			t.Fatalf("the model that is kept gives the log-probability %v", logProb)
		}
	}
}

func TestFineTuningStartsFromTheModel(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Steps, c.Optimizer.Rate = 60, 0.03
	trained := mustTrain(t, c)
	c.From, c.Out, c.Model, c.Steps = c.Out, filepath.Join(t.TempDir(), "tuned"), nil, 3
	if first := *mustTrain(t, c).History[0].Loss; first > 0.7**trained.History[0].Loss {
		t.Errorf("fine-tuning starts at the loss %.2f", first)
	}
	c.Out, c.Model = "", testkit.Delta()
	refused(t, c, "it is a neon213")
	narrow := testkit.Neon()
	narrow.Width = 8
	c.Model = narrow
	refused(t, c, "token_emb.weight would go from [257 16] to [257 8]")
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, change := range map[string]func(*slm.Config){
		"steps is -1":           func(c *slm.Config) { c.Steps = -1 },
		"rate is NaN":           func(c *slm.Config) { c.Optimizer.Rate = math.NaN() },
		"warmup is 100":         func(c *slm.Config) { c.Optimizer.Warmup = new(100.0) },
		`optimizer is "sgd"`:    func(c *slm.Config) { c.Optimizer.Name = "sgd" },
		`no optimizer group "x`: func(c *slm.Config) { c.Optimizer.Groups = map[string]slm.Group{"x": {}} },
		`no recipe "fast"`:      func(c *slm.Config) { c.Recipe = "fast" },
		"deltaslm cannot grow":  func(c *slm.Config) { c.Model, c.Recipe = testkit.Delta(), "published" },
		"can only grow":         func(c *slm.Config) { c.Growth = []slm.Stage{{Layers: 2, Steps: 1}, {Layers: 1, Steps: 1}} },
		`device is "tpu"`:       func(c *slm.Config) { c.Device = "tpu" },
		`dtype is "fp8"`:        func(c *slm.Config) { c.DType = "fp8" },
		"at the least":          func(c *slm.Config) { c.MemoryLimit = "1KiB" },
		`memory is "1,5GiB"`:    func(c *slm.Config) { c.MemoryLimit = "1,5GiB" },
		"training data":         func(c *slm.Config) { c.Batch = 100 },
		"has no Model":          func(c *slm.Config) { c.Model = nil },
	} {
		c := smallRun(t, testkit.Neon())
		change(&c)
		refused(t, c, want)
		if _, err := os.Stat(c.Out); err == nil {
			t.Errorf("%s: a folder was made", want)
		}
	}
}

func TestARunSaysWhatItSkipsAndWhenItOverfits(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	folder := filepath.Dir(c.Data[0])
	testkit.Check(t, os.WriteFile(filepath.Join(folder, "paper.tex"), []byte("unread"), 0o666))
	c.Data = []string{folder}
	if mustTrain(t, c); !heard(c, "paper.tex") || heard(c, "risen") {
		t.Errorf("a short run noted %q", c.Progress.(*listener).notes)
	}
	c.Out, c.Steps, c.Batch, c.ValidateEvery, c.Optimizer.Rate = filepath.Join(t.TempDir(), "run"), 150, 8, 25, 0.05
	if mustTrain(t, c); !heard(c, filepath.Join(c.Out, "best")) {
		t.Errorf("a long run noted %q", c.Progress.(*listener).notes)
	}
}
