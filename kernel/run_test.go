package kernel

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/janpfeifer/must"

	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/neon"
)

func tinyRun() Run {
	return Run{
		Name: "tiny", Steps: 6, Batch: 2, Device: "cpu", Growth: []slm.Stage{{Kernel: 1, Steps: 1}, {Kernel: 3, Steps: 2}},
		Model: neon.Config{Context: 8, Vocab: 257, Width: 8, Heads: 1, Hidden: 8, Layers: 1, Kernel: 3},
	}
}

func TestRunTrainsOnce(t *testing.T) {
	t.Chdir(t.TempDir())
	run := tinyRun()
	trained, loaded := must.M1(run.Result()), must.M1(run.Result())
	if trained.Resumed != 0 || loaded.Resumed != 6 || loaded.ValidationLoss != trained.ValidationLoss {
		t.Errorf("first %+v, then %+v", trained, loaded)
	}
	if figures := must.M1(os.ReadDir("figures")); len(figures) != 1 {
		t.Errorf("only training draws, and there are %v", figures)
	}
	if marks := must.M1(Compare(run)).Marks; !slices.Equal(marks, []plot.Mark{{X: 2, Label: "kernel 3"}}) {
		t.Errorf("the marks are %v", marks)
	}

	// A run that goes on at step 5 shows the four before it too.
	progress := &training{Live: NewLive(""), folder: run.Folder()}
	progress.Step(trained.History[4], 6)
	must.M(progress.Close())
	if curve := progress.state.run; !slices.Equal(curve.Steps, []float64{1, 2, 3, 4, 5}) || len(curve.Growth) != 1 {
		t.Errorf("the curve is %+v", curve)
	}

	for _, run.Name = range []string{"", "..", "a/b", "tiny~1"} {
		if _, err := run.Load(); err == nil || !strings.Contains(err.Error(), "name") {
			t.Errorf("the name %q gives %v", run.Name, err)
		}
	}
}

func TestInterruptSavesTheRun(t *testing.T) {
	const child = "SLMLAB_TEST_RUN"
	if run := tinyRun(); os.Getenv(child) != "" {
		run.Steps = 1_000_000
		must.M1(run.Train())
	}
	if runtime.GOOS == "windows" {
		t.Skip("a process cannot be sent an interrupt")
	}
	var output strings.Builder
	command := exec.CommandContext(t.Context(), must.M1(os.Executable()), "-test.run=^TestInterruptSavesTheRun$")
	command.Dir, command.Env, command.Stderr = t.TempDir(), append(os.Environ(), child+"=1"), &output
	must.M(command.Start())
	folder := filepath.Join(command.Dir, tinyRun().Folder())
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if history, _ := slm.ReadMetrics(folder); len(history) > 0 {
			break
		}
	}
	must.M(command.Process.Signal(os.Interrupt))
	if exit, ok := errors.AsType[*exec.ExitError](command.Wait()); !ok || exit.ExitCode() != 130 || !strings.Contains(output.String(), "to go on") {
		t.Errorf("it ended with %v and\n%s", exit, &output)
	}
	if _, err := slm.Load(folder); err != nil {
		t.Error(err)
	}
}

func TestShowTakesACallsResults(t *testing.T) {
	failure := errors.New("no figure")
	if err := Show(plot.Lines{}, failure); !errors.Is(err, failure) {
		t.Errorf("got %v", err)
	}
	summary := must.M1(Summary(tinyRun().Model))
	// The embedding, seven square matrices and one for attention's output, five convolutions, five gains.
	if all := summary.Rows[len(summary.Rows)-1]; all[1] != 257*8+8*8*8+5*8*3+5*8 {
		t.Errorf("the last row is %v", all)
	}
}
