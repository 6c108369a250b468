package slm_test

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
	"github.com/slmlab/slmlab/slm/internal/testkit"
)

// This file holds what the tests of training share.

const (
	trainingText   = "The rays of light which differ in colour differ also in degrees of refrangibility, as the prism shows. "
	validationText = "The light of the sun consists of rays differently refrangible."
)

func written(t *testing.T, name string, contents []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	testkit.Check(t, os.WriteFile(path, contents, 0o666))
	return path
}

// smallRun trains in some milliseconds, into a new folder.
func smallRun(t *testing.T, m arch.Model) slm.Config {
	t.Setenv("SLMLAB_CACHE", t.TempDir())
	return slm.Config{
		Model: m, Steps: 8, Batch: 2, Seed: 3, Device: "cpu", Out: filepath.Join(t.TempDir(), "run"), Progress: &listener{},
		Data: []string{written(t, "train.txt", []byte(strings.Repeat(trainingText, 3)))}, Validation: []string{written(t, "val.txt", []byte(validationText))},
	}
}

// listener keeps notes, and can stop a run.
type listener struct {
	slm.Quiet
	notes   []string
	samples []int
	onStep  func(step int)
}

func (l *listener) Note(message string)       { l.notes = append(l.notes, message) }
func (l *listener) Sample(step int, _ string) { l.samples = append(l.samples, step) }

func (l *listener) Step(m slm.Metrics, _ int) {
	if l.onStep != nil {
		l.onStep(m.Step)
	}
}

func heard(c slm.Config, text string) bool {
	return slices.ContainsFunc(c.Progress.(*listener).notes, func(note string) bool { return strings.Contains(note, text) })
}

func mustTrain(t *testing.T, c slm.Config) *slm.Result {
	t.Helper()
	result, err := slm.Train(t.Context(), c)
	testkit.Check(t, err)
	return result
}

// stopAt trains until a step, and is interrupted there.
func stopAt(t *testing.T, c slm.Config, step int) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.Progress = &listener{onStep: func(now int) {
		if now == step {
			cancel()
		}
	}}
	if _, err := slm.Train(ctx, c); !errors.Is(err, context.Canceled) {
		t.Fatalf("stopping at step %d gave the error %v", step, err)
	}
}

func refused(t *testing.T, c slm.Config, want ...string) {
	t.Helper()
	_, err := slm.Train(t.Context(), c)
	for _, text := range want {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

func weightsIn(t *testing.T, dir string) tensor.Set {
	t.Helper()
	weights, _, err := tensor.Read(filepath.Join(dir, "model.safetensors"))
	testkit.Check(t, err)
	return weights
}

// sameRun fails unless two run folders have the same weights to the bit, and log the same loss for each step, once.
func sameRun(t *testing.T, got, want string) {
	t.Helper()
	if tensor.Checksum(weightsIn(t, got)) != tensor.Checksum(weightsIn(t, want)) {
		t.Error("the weights differ")
	}
	a, b := testkit.Must(runfolder.ReadMetrics(got)), testkit.Must(runfolder.ReadMetrics(want))
	lines := bytes.Count(testkit.Must(os.ReadFile(filepath.Join(got, runfolder.MetricsFile))), []byte("\n"))
	if lines != len(b) || !slices.EqualFunc(a, b, func(a, b slm.Metrics) bool { return a.Step == b.Step && *a.Loss == *b.Loss }) {
		t.Errorf("the metrics differ; there are %d lines for %d steps", lines, len(b))
	}
}

// contents describes every file beneath a folder, with when it last changed.
func contents(t *testing.T, dir string) (files []string) {
	testkit.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files = append(files, path+testkit.Must(entry.Info()).ModTime().String()+string(testkit.Must(os.ReadFile(path))))
		}
		return err
	}))
	return files
}
