package workspace

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/janpfeifer/must"
)

func TestMissing(t *testing.T) {
	folder := t.TempDir()
	file := filepath.Join(folder, "main.go")
	must.M(os.WriteFile(filepath.Join(folder, "go.mod"), []byte("module example.com/own\nrequire example.com/known v1.0.0\n"), 0o644))
	must.M(os.WriteFile(file, []byte(`package main
import ("net/http"; "example.com/own/part"; "example.com/known"; "example.com/known/part"; "example.com/knownother")`), 0o644))
	if missing := must.M1(Missing(file, folder)); !slices.Equal(missing, []string{"example.com/knownother"}) {
		t.Errorf("got %v", missing)
	}
}
