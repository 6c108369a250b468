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
			present, err = contents, replaceFile(path, contents)
		}
		if filepath.Ext(path) == ".ipynb" && bytes.Equal(present, contents) {
			ours = append(ours, path)
		}
		return err
	})
	return ours, err
}

// replaceFile writes a file whole or not at all.
func replaceFile(path string, contents []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(contents)
	if err := errors.Join(err, file.Sync(), file.Close(), os.Chmod(file.Name(), mode)); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
