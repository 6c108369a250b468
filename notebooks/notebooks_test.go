//go:build notebooks

// Package notebooks_test runs the walkthroughs and the sweep as a user would: with an installed slm, in an empty folder.
package notebooks_test

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/janpfeifer/must"
)

func TestWalkthroughsAndSweep(t *testing.T) {
	slm := filepath.Join(t.TempDir(), "slm")
	if output, err := exec.Command("go", "build", "-o", slm, "../slm/cmd/slm").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	// run copies a file to the folder, and runs it there.
	run := func(t *testing.T, folder, file string, args ...string) (string, error) {
		must.M(os.WriteFile(filepath.Join(folder, file), must.M1(os.ReadFile(file)), 0o644))
		command := exec.CommandContext(t.Context(), slm, append([]string{"notebook", "run", "--device", "cpu", file}, args...)...)
		command.Dir, command.Stderr = folder, t.Output()
		output, err := command.Output()
		return string(output), err
	}

	walkthroughs := must.M1(filepath.Glob("*.ipynb"))
	if len(walkthroughs) < 7 {
		t.Fatalf("found only %v", walkthroughs)
	}
	for _, file := range walkthroughs {
		t.Run(file, func(t *testing.T) {
			checkCommitted(t, file)
			if _, err := run(t, t.TempDir(), file); err != nil {
				t.Fatal(err)
			}
		})
	}

	t.Run("sweep.go", func(t *testing.T) {
		folder := t.TempDir()
		first, err := run(t, folder, "sweep.go", "-steps", "40", "0.02", "0.001")
		if err != nil {
			t.Fatal(err)
		}
		if _, err := os.Stat(filepath.Join(folder, "figures", "sweep-4-loss-by-rate.html")); err != nil {
			t.Error(err)
		}
		again, err := run(t, folder, "sweep.go", "-steps", "40", "0.001", "0.02")
		_, table, _ := strings.Cut(first, "Muon's rate")
		if err != nil || strings.Count(table, "\n") != 3 || !strings.HasSuffix(again, table) || strings.Contains(again, "rate-0.02") {
			t.Errorf("%v: the first call printed\n%s\nand the second, which should only load,\n%s", err, first, again)
		}
		_, err = run(t, folder, "sweep.go", "-no-such-flag")
		if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 {
			t.Errorf("the script ends with status 2, and slm with %v", err)
		}
	})
}

// checkCommitted wants a notebook saved by `slm notebook run --save static`, for readers on a code host.
func checkCommitted(t *testing.T, file string) {
	contents := must.M1(os.ReadFile(file))
	if len(contents) > 300_000 || !strings.Contains(string(contents), "image/svg+xml") {
		t.Errorf("it has %d bytes, or no pictures: save it with --save static", len(contents))
	}
	var notebook struct {
		Cells []struct {
			Source  []string
			Outputs []json.RawMessage
		}
	}
	must.M(json.Unmarshal(contents, &notebook))
	for i, cell := range notebook.Cells {
		if strings.Contains(strings.Join(cell.Source, ""), "%%\n") && len(cell.Outputs) == 0 {
			t.Errorf("cell %d has no saved output", i+1)
		}
	}
}
