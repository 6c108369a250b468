package cli

import (
	"bufio"
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/slmlab/slmlab/slm/internal/testkit"
)

const small = " --device cpu --width 8 --heads 1 --hidden 8 --layers 1 --context 8 --batch 2"

// result runs a command line with --json, and returns its one object.
func result(t *testing.T, line string) (object map[string]any) {
	t.Helper()
	var stdout, stderr bytes.Buffer
	if status := Run(t.Context(), strings.Fields(line+" --json"), nil, &stdout, &stderr); status != 0 {
		t.Fatalf("%s: status %d: %s", line, status, &stderr)
	}
	testkit.Check(t, json.Unmarshal(stdout.Bytes(), &object))
	return object
}

func TestTrainGrowAndFineTune(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Check(t, os.WriteFile("mine.toml", []byte("steps = 9\noptimizer.groups.base.rate = 0.5\n[model]\nkernel = 2\nwidth = 64\n"), 0o666))
	if got := result(t, "train --config mine.toml --steps 3 --rate 0.0625"+small); got["steps"] != 3.0 || got["out"] != filepath.Join("runs", "mine") || got["validation_loss"].(float64) > 6 {
		t.Errorf("train gave %v", got)
	}
	if run := string(testkit.Must(os.ReadFile("runs/mine/run.json"))); !strings.Contains(run, `"rate": 0.0625`) {
		t.Errorf("the flag lost to the file: %s", run)
	}
	if got := result(t, "grow --model runs/mine --layers 2 --out grown"); got["layers"] != 2.0 || got["kernel"] != 2.0 {
		t.Errorf("grow gave %v", got)
	}
	result(t, "train --from grown --steps 2 --device cpu --out tuned")
	if config := string(testkit.Must(os.ReadFile("tuned/config.json"))); !strings.Contains(config, `"layers": 2`) || !strings.Contains(config, `"width": 8`) {
		t.Errorf("the tuned model is %s", config)
	}
	for line, want := range map[string]string{
		"train --steps 0":                               "steps is 0",
		"train --data a b":                              "repeat --data",
		"train --steps x":                               "--steps",
		"train --passes 2":                              "unknown field",
		"train --width 100":                             "multiple of 6",
		"grow --model runs/mine --out other":            "--layers",
		"grow --model runs/mine --layers 3 --out grown": "already holds files",
	} {
		var stdout, stderr bytes.Buffer
		if Run(t.Context(), strings.Fields(line), nil, &stdout, &stderr) == 0 || stdout.Len() > 0 || !strings.Contains(stderr.String(), want) {
			t.Errorf("%s printed %q and %q, want an error with %q", line, &stdout, &stderr, want)
		}
	}
}

func TestBenchDoctorAndVersion(t *testing.T) {
	bench := result(t, "bench train --steps 2"+small)
	for _, key := range []string{"tokens_per_s", "step_ms", "ready_s", "peak_gib"} {
		if value, _ := bench[key].(float64); value <= 0 {
			t.Errorf("%s is %v", key, bench[key])
		}
	}
	if got := result(t, "doctor --device cpu"); !strings.HasPrefix(got["device"].(string), "cpu") || got["cuda"] != false {
		t.Errorf("doctor gave %v", got)
	}
	if got := result(t, "version"); got["go"] != runtime.Version() {
		t.Errorf("version gave %v", got)
	}
}

func TestASignalSavesTheRun(t *testing.T) {
	if line := os.Getenv("SLM_TEST_COMMAND"); line != "" {
		Main(strings.Fields(line))
	}
	if runtime.GOOS == "windows" {
		t.Skip("needs signals")
	}
	dir := t.TempDir()
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		child := exec.Command(os.Args[0], "-test.run=^TestASignalSavesTheRun$")
		child.Dir, child.Env = dir, append(os.Environ(), "SLM_TEST_COMMAND=train --steps 1000000 --validate-every 5 --out run"+small)
		lines := bufio.NewScanner(testkit.Must(child.StderrPipe()))
		testkit.Check(t, child.Start())
		said, sent := "", false
		for lines.Scan() {
			if said += lines.Text() + "\n"; !sent && strings.Contains(said, "validation loss") {
				testkit.Check(t, child.Process.Signal(signal))
				sent = true
			}
		}
		_ = child.Wait()
		if child.ProcessState.ExitCode() != interrupted || !strings.Contains(said, "saved at step") || strings.Contains(said, "going on from") != (signal == syscall.SIGTERM) {
			t.Errorf("after %v the command said %q, and ended with %v", signal, said, child.ProcessState)
		}
	}
}
