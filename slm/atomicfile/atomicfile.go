// Package atomicfile writes files that appear whole or not at all, even across a power cut.
package atomicfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// Suffix ends the name of a file that is still being written.
const Suffix = ".partial"

// File is a name and a way to write its contents.
type File struct {
	Name  string
	Write func(io.Writer) error
}

// Bytes is a File with the given contents.
func Bytes(name string, data []byte) File {
	return File{name, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}}
}

// Write puts files into dir, which it creates. It replaces none of them until
// all are safely on the disk, so a full disk leaves the old ones as they were.
func Write(dir string, files ...File) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		defer os.Remove(path + Suffix)
		if err := writeSynced(path, file.Write); err != nil {
			return fmt.Errorf("writing %s: %w", path, err)
		}
	}
	for _, file := range files {
		path := filepath.Join(dir, file.Name)
		if err := os.Rename(path+Suffix, path); err != nil {
			return err
		}
	}
	if runtime.GOOS == "windows" { // where a folder cannot be synced
		return nil
	}
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

// Replace writes one file that a user has named, through any link to it.
func Replace(path string, contents []byte) error {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return Write(filepath.Dir(path), Bytes(filepath.Base(path), contents))
}

// writeSynced writes what will replace path, with the same permissions.
func writeSynced(path string, write func(io.Writer) error) error {
	file, err := os.Create(path + Suffix)
	if err != nil {
		return err
	}
	if old, err := os.Stat(path); err == nil {
		_ = file.Chmod(old.Mode().Perm()) // some file systems have none
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
