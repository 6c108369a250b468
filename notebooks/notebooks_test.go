//go:build notebooks

// Package notebooks_test runs the walkthroughs and the sweep as a user would: with an installed slm, in an empty folder.
package notebooks_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/janpfeifer/must"
)

func build(t testing.TB) (slm string) {
	slm = filepath.Join(t.TempDir(), "slm")
	if output, err := exec.Command("go", "build", "-o", slm, "../slm/cmd/slm").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return slm
}

func TestWalkthroughsAndSweep(t *testing.T) {
	slm := build(t)
	// run copies a file to the folder, and runs it there.
	run := func(t *testing.T, folder, file string, args ...string) (string, error) {
		must.M(os.WriteFile(filepath.Join(folder, file), must.M1(os.ReadFile(file)), 0o644))
		command := exec.CommandContext(t.Context(), slm, append([]string{"notebook", "run", "--device", "cpu", file}, args...)...)
		command.Dir, command.Stderr = folder, t.Output()
		output, err := command.Output()
		return string(output), err
	}

	walkthroughs := must.M1(filepath.Glob("*.ipynb"))
	if len(walkthroughs) < 8 {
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

// BenchmarkCell times cells that load a tiny model and draw its attention, each a new program, as Jupyter sees them.
func BenchmarkCell(b *testing.B) {
	slm, folder := build(b), b.TempDir()
	const imports = `import (
	"github.com/janpfeifer/must"
	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/slm"
)
`
	// run returns each cell's seconds.
	run := func(count int) (seconds []float64) {
		var cells []any
		for i := range count {
			source := imports + fmt.Sprintf(`%%%%
tiny := kernel.Run{Name: "tiny", Config: must.M1(slm.Preset("neon213-tiny"))}
tiny.Steps = 20
must.M(kernel.Show(figure.Attention(context.Background(), must.M1(tiny.Load()), "the Rays %d")))`, i)
			cells = append(cells, map[string]any{"cell_type": "code", "execution_count": nil, "metadata": struct{}{}, "outputs": []any{}, "source": source})
		}
		notebook := must.M1(json.Marshal(map[string]any{"nbformat": 4, "nbformat_minor": 4, "metadata": struct{}{}, "cells": cells}))
		must.M(os.WriteFile(filepath.Join(folder, "cells.ipynb"), notebook, 0o644))
		command := exec.CommandContext(b.Context(), slm, "notebook", "run", "--device", "cpu", "cells.ipynb")
		command.Dir = folder
		report, err := command.CombinedOutput()
		if err != nil {
			b.Fatalf("%v\n%s", err, report)
		}
		for _, match := range regexp.MustCompile(`(?m)^cell \d+: (\S+) s$`).FindAllStringSubmatch(string(report), -1) {
			seconds = append(seconds, must.M1(strconv.ParseFloat(match[1], 64)))
		}
		return seconds
	}
	run(1) // trains
	for b.Loop() {
		seconds := run(10)
		b.ReportMetric(seconds[0], "s/first-cell")
		b.ReportMetric(slices.Sorted(slices.Values(seconds[1:]))[4], "s/median-cell")
	}
}
