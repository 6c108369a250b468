package jupyter

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/mod/modfile"

	"github.com/slmlab/slmlab/slm/atomicfile"
)

const (
	modulePath = "github.com/slmlab/slmlab"
	// walkthroughs is the library's folder of notebooks.
	walkthroughs = "notebooks"
)

// findLibrary returns the clone that holds the working folder, so that edits to it reach the next cell,
// or else an unpacked copy of the source.
func (s *Session) findLibrary(ctx context.Context) (string, error) {
	if clone := enclosingClone(); clone != "" {
		return clone, nil
	}
	hash := sha256.New()
	err := eachFile(s.config.Source, func(path string, contents []byte) error {
		_, err := fmt.Fprintf(hash, "%q %d %s", path, len(contents), contents)
		return err
	})
	if err != nil {
		return "", err
	}
	return s.install(ctx, fmt.Sprintf("library-%.6x", hash.Sum(nil)), "", func(folder string) error {
		return os.CopyFS(folder, s.config.Source)
	})
}

func enclosingClone() string {
	folder, err := os.Getwd()
	for err == nil {
		if contents, _ := os.ReadFile(filepath.Join(folder, "go.mod")); modfile.ModulePath(contents) == modulePath {
			return folder
		}
		if filepath.Dir(folder) == folder {
			break
		}
		folder = filepath.Dir(folder)
	}
	return ""
}

func eachFile(files fs.FS, visit func(path string, contents []byte) error) error {
	return fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		contents, err := fs.ReadFile(files, path)
		if err != nil {
			return err
		}
		return visit(path, contents)
	})
}

// unpackWalkthroughs writes the walkthroughs that a folder lacks, and never touches a file that is there.
// It returns the paths of the notebooks that are exactly ours.
func unpackWalkthroughs(source fs.FS, folder string) (ours []string, err error) {
	files, err := fs.Sub(source, walkthroughs)
	if err != nil {
		return nil, err
	}
	err = eachFile(files, func(name string, contents []byte) error {
		path := filepath.Join(folder, filepath.FromSlash(name))
		present, err := os.ReadFile(path)
		if errors.Is(err, fs.ErrNotExist) {
			present, err = contents, atomicfile.Replace(path, contents)
		}
		if filepath.Ext(path) == ".ipynb" && bytes.Equal(present, contents) {
			ours = append(ours, path)
		}
		return err
	})
	return ours, err
}
