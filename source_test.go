package slmlab_test

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/slmlab/slmlab"
)

func TestSourceHasAllThatBuildingNeeds(t *testing.T) {
	listing, err := exec.Command("go", "list", "-e", "-json=ImportPath,GoFiles,CgoFiles,IgnoredGoFiles,SFiles,EmbedFiles",
		"./datasets/...", "./kernel/...", "./layers/...", "./slm/...").Output()
	if err != nil {
		t.Fatal(err)
	}
	needed, _ := filepath.Glob("notebooks/*.*")
	needed = slices.DeleteFunc(needed, func(name string) bool { return filepath.Base(name)[0] == '.' })
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); {
		var p struct {
			ImportPath                                            string
			GoFiles, CgoFiles, IgnoredGoFiles, SFiles, EmbedFiles []string
		}
		if err := decoder.Decode(&p); err != nil {
			t.Fatal(err)
		}
		if strings.HasSuffix(p.ImportPath, "test") {
			continue // Only tests import it.
		}
		for _, name := range slices.Concat(p.GoFiles, p.CgoFiles, p.IgnoredGoFiles, p.SFiles, p.EmbedFiles) {
			needed = append(needed, path.Join(strings.TrimPrefix(p.ImportPath, "github.com/slmlab/slmlab/"), name))
		}
	}
	if !slices.Contains(needed, "kernel/plot/figure.go") {
		t.Fatalf("go list found only %v", needed)
	}
	for _, name := range needed {
		if _, err := fs.Stat(slmlab.Source, filepath.ToSlash(name)); err != nil && !strings.HasSuffix(name, "_test.go") {
			t.Errorf("add to source.go: //go:embed %s", name)
		}
	}
}

func TestSourceHasNoTests(t *testing.T) {
	err := fs.WalkDir(slmlab.Source, ".", func(name string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(name, "_test.go") || path.Base(name) == "testdata" {
			t.Errorf("%s is embedded", name)
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
}
