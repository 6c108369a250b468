package jupyter

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/janpfeifer/must"
)

func TestUnpackingKeepsEdits(t *testing.T) {
	source := fstest.MapFS{"notebooks/a.ipynb": {Data: []byte("a")}, "notebooks/b.ipynb": {Data: []byte("b")}}
	folder := t.TempDir()
	edited, fresh := filepath.Join(folder, "a.ipynb"), filepath.Join(folder, "b.ipynb")
	must.M(os.WriteFile(edited, []byte("mine"), 0o644))
	if ours := must.M1(unpackWalkthroughs(source, folder)); !slices.Equal(ours, []string{fresh}) {
		t.Errorf("trusted %v", ours)
	}
	if a, b := must.M1(os.ReadFile(edited)), must.M1(os.ReadFile(fresh)); string(a) != "mine" || string(b) != "b" {
		t.Errorf("the files hold %q and %q", a, b)
	}
}

func TestInstallRepeatsOnlyAnUnfinishedStep(t *testing.T) {
	s := &Session{home: t.TempDir()}
	calls := 0
	for _, result := range []error{io.ErrUnexpectedEOF, nil, nil} {
		_, err := s.install(t.Context(), "thing", "", func(folder string) error {
			calls++
			must.M(os.Mkdir(filepath.Join(folder, "part"), 0o755)) // This fails on what an earlier try left.
			return result
		})
		if !errors.Is(err, result) {
			t.Errorf("got %v, want %v", err, result)
		}
	}
	if calls != 2 {
		t.Errorf("the step ran %d times", calls)
	}
}

func TestKernelspecCarriesTheBuild(t *testing.T) {
	t.Setenv(HomeVariable, t.TempDir())
	t.Setenv("GOFLAGS", "-mod=mod -tags=mine -p=1")
	for device, tags := range map[string]string{"cpu": "cpuonly,mine,cell", "cuda": "mine,cell"} {
		s := must.M1(Open(t.Context(), Config{CUDA: device == "cuda"}))
		defer s.Close()
		must.M(s.writeKernelspec("gonb", append(s.goEnvironment(cellTag), "PATH=/a$b")))
		var spec struct{ Env map[string]string }
		must.M(json.Unmarshal(must.M1(os.ReadFile(filepath.Join(s.scratch, "kernels", "slmlab", "kernel.json"))), &spec))
		if e := spec.Env; e["GOFLAGS"] != "-ldflags=-s -gcflags=all=-dwarf=false -buildvcs=false -p=1 -tags=netgo,osusergo,"+tags || e["GOEXPERIMENT"] != "simd" || e["PATH"] != "/a$$b" {
			t.Errorf("%s: the environment is %v", device, e)
		}
	}
}

func TestMistakesAreRefusedBeforeSettingUp(t *testing.T) {
	t.Chdir(t.TempDir())
	must.M(os.WriteFile("notes.txt", []byte("hello"), 0o644))
	must.M(os.WriteFile("a.ipynb", []byte(`{"cells": []}`), 0o644))
	s, ctx := &Session{}, t.Context()
	for want, err := range map[string]error{
		"absent.ipynb":                        s.Run(ctx, "absent.ipynb", NoOutputs, io.Discard),
		"notes.txt is not a Jupyter notebook": s.Run(ctx, "notes.txt", NoOutputs, io.Discard),
		"use none, all or static":             s.Run(ctx, "a.ipynb", "some", io.Discard),
		"would overwrite the notebook":        s.Export(ctx, "a.ipynb", "./a.ipynb", true, io.Discard),
		"port 70000":                          s.Lab(ctx, LabOptions{Port: 70000}),
		"nowhere":                             s.Lab(ctx, LabOptions{Path: "nowhere"}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
