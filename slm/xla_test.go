package slm_test

import (
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gomlx/gomlx/core/graph"

	"github.com/slmlab/slmlab/datasets/cache"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

func virtualRun(t *testing.T, m arch.Model, devices int) slm.Config {
	c := smallRun(t, m)
	c.Device, c.DType, c.Devices, c.Batch, c.Accumulate = "cuda", "fp32", devices, 4, 2
	return c
}

func sameLosses(t *testing.T, name string, got, want *slm.Result) {
	t.Helper()
	same := func(a, b slm.Metrics) bool { return math.Abs(*a.Loss-*b.Loss) < 1e-4 }
	if !slices.EqualFunc(got.History, want.History, same) || math.Abs(got.ValidationLoss-want.ValidationLoss) > 1e-4 {
		t.Errorf("%s: the validation loss is %v, and should be %v, or a step's loss differs", name, got.ValidationLoss, want.ValidationLoss)
	}
}

func TestSeveralDevicesGiveOnesLossesOnXLA(t *testing.T) {
	testkit.VirtualGPUs(t)
	delta := testkit.Delta()
	delta.Dropout, delta.FrozenEmbedding = 0.1, true
	growing, dropping := virtualRun(t, testkit.Neon(), 1), virtualRun(t, delta, 1)
	growing.Growth, dropping.Embeddings, dropping.Recompute = growthStages[1:], "random", true
	for _, c := range []slm.Config{growing, dropping} {
		want := mustTrain(t, c)
		c.Out, c.Devices = filepath.Join(t.TempDir(), "run"), 4
		sameLosses(t, "4 devices", mustTrain(t, c), want)

		c.Out, c.SaveEvery = filepath.Join(t.TempDir(), "run"), 2 // which also ends a call to the device there
		stopAt(t, c, 2)
		c.Devices = 1
		stopAt(t, c, 4)
		c.Devices = 2
		moved := mustTrain(t, c)
		if sameLosses(t, "4, 1 and then 2 devices", moved, want); moved.Resumed != 4 {
			t.Errorf("it went on from step %d", moved.Resumed)
		}
	}
}

func TestWrongDeviceCountsOnXLA(t *testing.T) {
	testkit.VirtualGPUs(t)
	for devices, want := range map[int]string{3: "a multiple of 3", 5: "from 1 to 4", -1: "from 1 to 4"} {
		if _, err := slm.Train(t.Context(), virtualRun(t, testkit.Neon(), devices)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%d devices gave the error %v", devices, err)
		}
	}
}

func TestStateBecomesItsResultOnXLA(t *testing.T) {
	one, x := testkit.VirtualGPUs(t), tensor.Of([]float32{1, 2}, 2)
	for _, d := range []*device.Device{one, testkit.Must(one.Several(2))} {
		compile := func(result int) (*device.Program, error) {
			return d.Compile(t.Context(), "doubling", func(g *graph.Graph) []*graph.Node {
				state := d.State(g, result, x.Shape)
				return []*graph.Node{graph.ReduceAllSum(state), graph.Add(state, state)}
			})
		}
		if _, err := compile(0); err == nil {
			t.Errorf("on %d devices, XLA was not told which result replaces the state: the sum cannot", d.Count())
		}
		program, state := testkit.Must(compile(1)), testkit.Must(d.Upload(x))
		for range 3 {
			state = testkit.Must(program.Run(state))[1:]
		}
		if got := testkit.Must(device.Download(state...))[0].Floats(); !slices.Equal(got, []float32{8, 16}) {
			t.Errorf("on %d devices the state became %v", d.Count(), got)
		}
	}
}

func TestProgramsAreCompiledOnceOnXLA(t *testing.T) {
	testkit.VirtualGPUs(t)
	entries := func() (found []os.FileInfo, paths []string) {
		paths = testkit.Must(filepath.Glob(filepath.Join(testkit.Must(cache.Folder("programs")), "*")))
		for _, path := range paths {
			found = append(found, testkit.Must(os.Stat(path)))
		}
		return found, paths
	}
	m := testkit.Delta()
	m.Passes, m.DepthCycles = []int{1}, []float64{2}
	c := virtualRun(t, m, 1)
	run := func(rate float64) *slm.Result {
		c.Out, c.Optimizer.MuonRate = "", rate
		return mustTrain(t, c)
	}
	want := run(0.01)
	before, paths := entries()
	for _, path := range paths {
		testkit.Check(t, os.Chtimes(path, time.Time{}, time.Unix(0, 0)))
	}
	sameLosses(t, "from the cache", run(0.01), want)
	other := run(0.05)
	after, _ := entries()
	usedAsItWas := func(a, b os.FileInfo) bool { return os.SameFile(a, b) && b.ModTime().Unix() > 0 }
	if len(before) < 2 || !slices.EqualFunc(before, after, usedAsItWas) || other.ValidationLoss == want.ValidationLoss {
		t.Errorf("%d programs became %d, or one was compiled again, or the rate had no effect", len(before), len(after))
	}

	for _, path := range paths {
		data := testkit.Must(os.ReadFile(path))
		data[len(data)/2]++
		testkit.Check(t, os.WriteFile(path, data, 0o666))
	}
	sameLosses(t, "from a damaged cache", run(0.01), want)
	if mended, _ := entries(); len(mended) != len(after) || slices.EqualFunc(after, mended, os.SameFile) {
		t.Error("damaged programs were not replaced")
	}
}
