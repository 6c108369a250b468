// Package runfolder keeps a training run on the disk, so that it survives any crash:
//
//	config.json, model.safetensors, tokenizer.json   the latest model
//	run.json                                         the run's settings and plan
//	metrics.jsonl                                    a line a step
//	checkpoints/                                     the last two, with optimizer state
//	best/                                            the model with the least validation loss
package runfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
)

// Format is the version of run.json and of checkpoints.
const Format = 1

const (
	runFile  = "run.json"
	lockFile = datasets.RunMarker
)

// Folder is a run folder that this process alone may write.
type Folder struct {
	dir      string
	lock     *flock.Flock
	log      *os.File
	lastGood string // the newest checkpoint known to be whole
}

// Open takes a run folder, or makes one of a new or empty folder.
func Open(dir string) (*Folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var foreign []string
	for _, entry := range entries {
		if !slices.Contains([]string{lockFile, runFile + atomicfile.Suffix, "lost+found", ".DS_Store"}, entry.Name()) {
			foreign = append(foreign, entry.Name())
		}
	}
	f := &Folder{dir: dir, lock: flock.New(filepath.Join(dir, lockFile), flock.SetPermissions(0o666))}
	if len(foreign) > 0 {
		if found, err := f.ReadRun(new(struct{})); err != nil {
			return nil, err
		} else if !found {
			return nil, fmt.Errorf("%s is not a run folder and holds other files, such as %s; choose a new or empty folder with --out", dir, foreign[0])
		}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, fmt.Errorf("locking %s: %w", dir, err)
	} else if !locked {
		return nil, fmt.Errorf("another process is training in %s; wait for it, or choose another folder with --out", dir)
	}
	return f, nil
}

// Close lets other processes have the folder.
func (f *Folder) Close() error {
	var err error
	if f.log != nil {
		err = f.log.Close()
	}
	return errors.Join(err, f.lock.Close())
}

// envelope is run.json.
type envelope struct {
	Format int `json:"format"`
	Run    any `json:"slmlab_run"`
}

// ReadRun decodes the run's description into run, and reports whether there is one.
func (f *Folder) ReadRun(run any) (found bool, err error) {
	path := filepath.Join(f.dir, runFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	var contents json.RawMessage
	stored := envelope{Run: &contents}
	if err = json.Unmarshal(data, &stored); err == nil {
		err = modelfile.CheckFormat(stored.Format, Format)
	}
	if err == nil {
		err = json.Unmarshal(contents, run)
	}
	if err != nil {
		return false, fmt.Errorf("%s does not describe a run that can go on: %w", path, err)
	}
	return true, nil
}

// WriteRun stores the run's description.
func (f *Folder) WriteRun(run any) error {
	data, err := json.MarshalIndent(envelope{Format, run}, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.Write(f.dir, atomicfile.Bytes(runFile, append(data, '\n')))
}
