package slm_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// shard is a token file in nanoGPT's format.
func shard(t *testing.T, seed uint64) string {
	var data []byte
	for i, id := range testkit.Tokens(seed, 256, 1, 150).Flat().([]int32) {
		if i%40 == 39 {
			id = 256 // end-of-text
		}
		data = binary.LittleEndian.AppendUint16(data, uint16(id))
	}
	return written(t, "shard.bin", data)
}

var growthStages = []slm.Stage{{Layers: 1, Kernel: 1, Steps: 2}, {Layers: 2, Kernel: 1, Steps: 1}, {Layers: 2, Kernel: 3, Steps: 1}}

// Each run has Muon, accumulation, two shards and nearly two epochs; one has growth, and the other dropout.
func TestResumingAtAnyStepIsExact(t *testing.T) {
	delta := testkit.Delta()
	delta.Dropout = 0.2
	growing, dropping := smallRun(t, testkit.Neon()), smallRun(t, delta)
	growing.Growth = growthStages
	for _, c := range []slm.Config{growing, dropping} {
		c.Data, c.Accumulate, c.ValidateEvery = []string{shard(t, 1), shard(t, 2)}, 2, 3
		mustTrain(t, c)
		want := c.Out
		for step := 1; step < c.Steps; step++ {
			c.Out = filepath.Join(t.TempDir(), "run")
			stopAt(t, c, step)
			if resumed := mustTrain(t, c).Resumed; resumed != step {
				t.Errorf("stopped at step %d, and went on from %d", step, resumed)
			}
			sameRun(t, c.Out, want)
		}
	}
}

// stopping is a context that is cancelled when it has been asked `patience` times, if that is above 0.
type stopping struct {
	context.Context
	cancel   func()
	patience atomic.Int32
}

func (s *stopping) Err() error {
	if s.patience.Add(-1) == 0 {
		s.cancel()
	}
	return s.Context.Err()
}

func TestAnInterruptedValidationIsMadeUpFor(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.ValidateEvery = 3
	want := mustTrain(t, c)

	c.Out = filepath.Join(t.TempDir(), "run")
	var ctx stopping
	ctx.Context, ctx.cancel = context.WithCancel(t.Context())
	stopped := c
	stopped.Progress = &listener{onStep: func(step int) {
		if step == 2 {
			ctx.patience.Store(2) // the trainer asks before step 3, and then while validating
		}
	}}
	if _, err := slm.Train(&ctx, stopped); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping gave the error %v", err)
	}
	if before := testkit.Must(runfolder.ReadMetrics(c.Out)); len(before) != 3 || before[2].ValidationLoss != nil {
		t.Fatalf("it did not stop while validating step 3: %+v", before)
	}
	atStop := weightsIn(t, c.Out)
	stopAt(t, c, 4)
	if tensor.Checksum(weightsIn(t, filepath.Join(c.Out, "best"))) != tensor.Checksum(atStop) {
		t.Error("best/ is not the model of step 3")
	}
	if got := testkit.Must(runfolder.ReadMetrics(c.Out)); len(got) != 4 || !reflect.DeepEqual(got[2].ValidationLoss, want.History[2].ValidationLoss) {
		t.Errorf("the metrics are %+v", got)
	}
}

func TestAFinishedRunChangesNothing(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	first := mustTrain(t, c)
	before := contents(t, c.Out)
	again := mustTrain(t, c)
	if !heard(c, "already finished") || again.ValidationLoss != first.ValidationLoss || len(again.History) != c.Steps || !slices.Equal(contents(t, c.Out), before) {
		t.Errorf("running it again gave %+v, or changed the folder", again)
	}

	// Nor does it start again once its checkpoints are cleared away.
	testkit.Check(t, os.RemoveAll(filepath.Join(c.Out, "checkpoints")))
	before = contents(t, c.Out)
	mustTrain(t, c)
	c.Steps++
	refused(t, c, "--from")
	if !slices.Equal(contents(t, c.Out), before) {
		t.Error("the folder changed")
	}
}

func TestStartingAgainKeepsTheModel(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	stopAt(t, c, 5)
	want := weightsIn(t, c.Out)
	testkit.Check(t, os.RemoveAll(filepath.Join(c.Out, "checkpoints")))
	if result := mustTrain(t, c); result.Resumed != 0 || !heard(c, "starts again") || !reflect.DeepEqual(weightsIn(t, filepath.Join(c.Out, "step-5")), want) {
		t.Errorf("went on from step %d, with the notes %q", result.Resumed, c.Progress.(*listener).notes)
	}
}

func TestARunMayLieAmongItsData(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Data[0] = filepath.Dir(c.Data[0])
	c.Out = filepath.Join(c.Data[0], "runs", "mine")
	stopAt(t, c, 3)
	if resumed := mustTrain(t, c).Resumed; resumed != 3 {
		t.Errorf("went on from step %d", resumed)
	}
}

func TestOtherSettingsAreRefused(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	stopAt(t, c, 3)
	before, wider := contents(t, c.Out), testkit.Neon()
	wider.Width = 32
	learned := testkit.Must(datasets.LearnTokenizer(t.Context(), datasets.Options{Sources: c.Data}, 260))
	for want, change := range map[string]func(*slm.Config){
		"seed: 3 in the run, 4 now":          func(c *slm.Config) { c.Seed = 4 },
		"model.width: 16 in the run, 32 now": func(c *slm.Config) { c.Model = wider },
		"optimizer.muon_rate: ":              func(c *slm.Config) { c.Optimizer.MuonRate = 0.5 },
		"steps: 8 in the run, 7 now":         func(c *slm.Config) { c.Steps = 7 },
		"data: ":                             func(c *slm.Config) { c.Data = []string{written(t, "other.txt", []byte(strings.ToUpper(trainingText)))} },
		"tokenizer: ":                        func(c *slm.Config) { c.Tokenizer = written(t, "tokenizer.json", learned.JSON()) },
	} {
		other := c
		change(&other)
		if _, err := slm.Train(t.Context(), other); !errors.Is(err, slm.ErrOtherSettings) || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
	if !slices.Equal(contents(t, c.Out), before) {
		t.Error("the folder changed")
	}
}

func TestMoreStepsExtendARun(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.Growth, c.Optimizer.Cooldown = growthStages, new(0.6)
	stopAt(t, c, 3)
	c.Steps = 12
	mustTrain(t, c)
	c.Steps = 60
	result := mustTrain(t, c)
	h := result.History
	if result.Resumed != 12 || len(h) != 60 || h[3].Layers != 1 || h[4].Layers != 2 || h[5].Kernel != 1 || h[6].Kernel != 3 {
		t.Errorf("went on from %d; the steps are %+v", result.Resumed, h[:7])
	}
	if h[11].RateScale > 0.2 || h[20].RateScale != 1 || h[59].RateScale > 0.05 {
		t.Errorf("the rate scales are %v, %v and %v", h[11].RateScale, h[20].RateScale, h[59].RateScale)
	}
}

func TestAFolderInUseIsLeftAlone(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	second := c
	c.Progress = &listener{onStep: func(step int) {
		if step == 2 {
			refused(t, second, "another process is training")
		}
	}}
	mustTrain(t, c)
	for _, name := range []string{"notes.txt", "config.json", "run.json"} {
		c.Out = filepath.Dir(written(t, name, []byte(`{"mine": true}`)))
		before := contents(t, c.Out)
		if refused(t, c, name); !slices.Equal(contents(t, c.Out), before) {
			t.Errorf("the folder with %s changed", name)
		}
	}
}

func TestADamagedCheckpointIsReportedAndPassedOver(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	c.SaveEvery = 2
	mustTrain(t, c)
	want, random := c.Out, rand.New(rand.NewPCG(1, 2))
	for try := range 12 {
		c.Out, c.Progress = filepath.Join(t.TempDir(), "run"), &listener{}
		stopAt(t, c, 6)
		path := filepath.Join(c.Out, "checkpoints", "step-000000006.safetensors")
		data := testkit.Must(os.ReadFile(path))
		switch header := 8 + int(binary.LittleEndian.Uint64(data)); try % 3 {
		case 0:
			data = data[:try*len(data)/12]
		case 1:
			data[header+random.IntN(len(data)-header)] ^= 1 << random.IntN(8)
		case 2:
			data[random.IntN(header)] ^= 1 << random.IntN(5)
		}
		testkit.Check(t, os.WriteFile(path, data, 0o666))
		if resumed := mustTrain(t, c).Resumed; resumed != 4 || !heard(c, path+" is damaged") {
			t.Errorf("try %d went on from step %d", try, resumed)
		}
		sameRun(t, c.Out, want)
	}
}

func TestAFullDiskLosesOnlyTheLatestSteps(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("needs /dev/full")
	}
	c := smallRun(t, testkit.Neon())
	c.SaveEvery = 2
	mustTrain(t, c)
	want := c.Out
	for _, full := range []string{"model.safetensors.partial", "checkpoints/step-000000006.safetensors.partial"} {
		c.Out = filepath.Join(t.TempDir(), "run")
		stopAt(t, c, 4)
		testkit.Check(t, os.Symlink("/dev/full", filepath.Join(c.Out, full)))
		refused(t, c, "no space left")
		testkit.Must(slm.Load(c.Out))
		if resumed := mustTrain(t, c).Resumed; resumed != 4 {
			t.Errorf("went on from step %d", resumed)
		}
		sameRun(t, c.Out, want)
	}
}

var victim = flag.String("victim", "", "train into this folder, for TestKillsLoseNothing to kill")

func TestKillsLoseNothing(t *testing.T) {
	c := slm.Config{Model: testkit.Neon(), Steps: 800, Batch: 2, SaveEvery: 1, ValidateEvery: 7, Device: "cpu"}
	c.Growth = []slm.Stage{{Layers: 1, Kernel: 1, Steps: 20}, {Layers: 2, Kernel: 1, Steps: 20}, {Steps: 760}} // it grows while it is being killed
	if *victim != "" {
		c.Out, c.Progress = *victim, &listener{onStep: func(step int) { fmt.Println(step) }}
		mustTrain(t, c)
		return
	}
	killed, random, reached := filepath.Join(t.TempDir(), "killed"), rand.New(rand.NewPCG(1, 2)), 0
	for range 100 {
		child := exec.Command(os.Args[0], "-test.run=^TestKillsLoseNothing$", "-victim="+killed)
		output := testkit.Must(child.StdoutPipe())
		testkit.Check(t, child.Start())
		// It is killed a random time after one of its first steps: while it trains, writes, renames or removes.
		var first, step int
		for i := range 1 + random.IntN(4) {
			testkit.Must(fmt.Fscanln(output, &step))
			if i == 0 {
				first = step
			}
		}
		time.Sleep(time.Duration(random.IntN(4000)) * time.Microsecond)
		testkit.Check(t, child.Process.Kill())
		_ = child.Wait()
		// The checkpoint of a step is on the disk before the second step after it is reported.
		if first < reached-1 {
			t.Fatalf("step %d was reached, and the run went on with step %d", reached, first)
		}
		reached = step
	}
	c.Out, c.SaveEvery, c.Progress = killed, 0, &listener{}
	if result := mustTrain(t, c); heard(c, "damaged") || result.Resumed < 50 {
		t.Errorf("went on from step %d, with the notes %q", result.Resumed, c.Progress.(*listener).notes)
	}
	c.Out = filepath.Join(t.TempDir(), "unharmed")
	mustTrain(t, c)
	sameRun(t, killed, c.Out)
}

var rewrite = flag.Bool("rewrite-run", false, "write testdata/run-format-1 anew")

// testdata/run-format-1 was stopped at step 2 of 4. Every release must go on with it.
func TestAStoredRunOpens(t *testing.T) {
	m := testkit.Neon()
	m.Width, m.Hidden, m.Layers = 4, 4, 1
	c := smallRun(t, m)
	// Every default that decides the result is spelled out, so that the defaults may change.
	c.Steps, c.ValidateEvery, c.Growth = 4, 2, []slm.Stage{{Kernel: 1, Steps: 3}, {Steps: 1}}
	c.Optimizer = slm.Optimizer{
		Name: "muon", Rate: 0.01, MuonRate: 0.01, Beta1: new(0.9), Beta2: new(0.95), Momentum: new(0.95), Clip: new(1.0),
		Warmup: new(0.0), Cooldown: new(0.5), Groups: map[string]slm.Group{"base": {Decay: new(0.0)}},
	}
	stored := filepath.Join("testdata", "run-format-1")
	if *rewrite {
		c.Out = stored
		stopAt(t, c, 2)
		return
	}
	copied := func() slm.Config {
		c.Out = filepath.Join(t.TempDir(), "run")
		testkit.Check(t, os.CopyFS(c.Out, os.DirFS(stored)))
		return c
	}
	want := mustTrain(t, c)
	if got := mustTrain(t, copied()); got.Resumed != 2 || len(got.History) != 4 || math.Abs(got.ValidationLoss-want.ValidationLoss) > 1e-4 {
		t.Errorf("got %+v, want the validation loss %v", got, want.ValidationLoss)
	}
	testkit.Must(slm.Load(filepath.Join(stored, "best")))
	testkit.Must(runfolder.ReadMetrics(stored))

	newer := func(name string) {
		path := filepath.Join(copied().Out, name)
		testkit.Check(t, os.WriteFile(path, bytes.Replace(testkit.Must(os.ReadFile(path)), []byte(`"format": 1`), []byte(`"format": 2`), 1), 0o666))
	}
	newer("run.json")
	refused(t, c, "format 2", "newer slmlab")
	newer("config.json")
	if _, err := slm.Load(c.Out); err == nil || !strings.Contains(err.Error(), "newer slmlab") {
		t.Errorf("got the error %v", err)
	}
}

func TestStoppingBeforeTheFirstStepLeavesTheFolderFree(t *testing.T) {
	c := smallRun(t, testkit.Neon())
	mustTrain(t, c) // so that the data is cached, and the run gets as far as compiling
	c.Out = filepath.Join(t.TempDir(), "run")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := slm.Train(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("got the error %v", err)
	}
	c.Seed++
	mustTrain(t, c)
}
