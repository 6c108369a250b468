package runfolder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"

	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

const checkpointDir = "checkpoints"

// BestDir holds the model with the least validation loss.
const BestDir = "best"

// checkpointName matches our own files in checkpointDir, finished or not.
var checkpointName = regexp.MustCompile(`^step-\d{9}\.safetensors(` + regexp.QuoteMeta(atomicfile.Suffix) + `)?$`)

// Status is how far a run had come when it was saved.
type Status struct {
	Step           int      `json:"step"`
	Skipped        int      `json:"skipped"`
	Seconds        float64  `json:"train_s"`
	ValidationLoss *float64 `json:"validation_loss,omitempty"` // if this step validated
	PeakBytes      int64    `json:"peak_bytes,omitempty"`      // of device memory, in the run's last steps
}

// Checkpoint is all that a run needs in order to go on, less its frozen weights.
type Checkpoint struct {
	Status
	State tensor.Set // trained weights and optimizer state
}

// seal returns the metadata that vouches for tensors at a status.
func seal(tensors tensor.Set, status Status) map[string]string {
	text, _ := json.Marshal(status) // its numbers are finite
	return map[string]string{"slmlab_format": strconv.Itoa(Format), "status": string(text), "crc32c": tensor.Checksum(tensors, string(text))}
}

// unseal checks tensors against their metadata.
func unseal(tensors tensor.Set, metadata map[string]string) (status Status, err error) {
	if tensor.Checksum(tensors, metadata["status"]) != metadata["crc32c"] {
		return status, errors.New("its checksum is wrong")
	}
	// A newer checkpoint comes with a newer run.json, which is refused first.
	format, _ := strconv.Atoi(metadata["slmlab_format"])
	if err := modelfile.CheckFormat(format, Format); err != nil {
		return status, err
	}
	return status, json.Unmarshal([]byte(metadata["status"]), &status)
}

// Latest returns the newest whole checkpoint, or nil if there is none, and reports each damaged one that it passes over.
func (f *Folder) Latest(report func(string)) (*Checkpoint, error) {
	names, err := f.checkpoints()
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Backward(names) {
		if filepath.Ext(name) == atomicfile.Suffix {
			continue
		}
		path := filepath.Join(f.dir, checkpointDir, name)
		data, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		state, metadata, err := tensor.Parse(data)
		if err == nil {
			var status Status
			if status, err = unseal(state, metadata); err == nil {
				f.lastGood = name
				return &Checkpoint{status, state}, nil
			}
		}
		report(fmt.Sprintf("the checkpoint %s is damaged, and is passed over: %v", path, err))
	}
	return nil, nil
}

func (f *Folder) checkpoints() (names []string, err error) {
	entries, err := os.ReadDir(filepath.Join(f.dir, checkpointDir))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if checkpointName.MatchString(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Unsaved reports whether the run has stored no weights at all.
func (f *Folder) Unsaved() bool {
	for _, name := range []string{modelfile.WeightsFile, checkpointDir, BestDir} {
		if _, err := os.Stat(filepath.Join(f.dir, name)); !errors.Is(err, fs.ErrNotExist) {
			return false
		}
	}
	return true
}

// Save makes m the folder's model, and adds the checkpoint. It then removes all
// checkpoints but this one and the last good one before it.
func (f *Folder) Save(m modelfile.Model, c Checkpoint) error {
	// The checkpoint comes last: once it is there, so is everything that it implies.
	if err := f.log.Sync(); err != nil {
		return err
	}
	if err := f.Publish(m, c.Status); err != nil {
		return err
	}
	name, dir := fmt.Sprintf("step-%09d.safetensors", c.Step), filepath.Join(f.dir, checkpointDir)
	write := func(w io.Writer) error { return tensor.Write(w, c.State, seal(c.State, c.Status)) }
	if err := atomicfile.Write(dir, atomicfile.File{Name: name, Write: write}); err != nil {
		return err
	}
	names, err := f.checkpoints()
	for _, other := range names {
		if other != name && other != f.lastGood {
			err = errors.Join(err, os.Remove(filepath.Join(dir, other)))
		}
	}
	f.lastGood = name
	return err
}

// Publish makes m the folder's model.
func (f *Folder) Publish(m modelfile.Model, status Status) error {
	m.Metadata = seal(m.Weights, status)
	return m.Save(f.dir)
}

// Published returns the folder's model and its status, or an error if it is missing or damaged.
func (f *Folder) Published(architecture arch.Model) (modelfile.Model, Status, error) {
	m, err := modelfile.Load(f.dir, []arch.Model{architecture})
	if err != nil {
		return m, Status{}, err
	}
	status, err := unseal(m.Weights, m.Metadata)
	if err != nil {
		err = fmt.Errorf("%s: %w", filepath.Join(f.dir, modelfile.WeightsFile), err)
	}
	return m, status, err
}

// SetAside keeps m in a folder named for its step, and returns that.
func (f *Folder) SetAside(m modelfile.Model, status Status) (string, error) {
	dir := filepath.Join(f.dir, fmt.Sprint("step-", status.Step))
	return dir, m.Save(dir)
}

// SaveBest keeps m as the best model. Its frozen weights are not stored again.
func (f *Folder) SaveBest(m modelfile.Model, frozen tensor.Set, status Status) error {
	m.Weights = maps.Clone(m.Weights)
	maps.DeleteFunc(m.Weights, func(name string, _ tensor.Tensor) bool { return frozen[name].Data != nil })
	m.Metadata = seal(m.Weights, status)
	if len(frozen) > 0 {
		m.Metadata[modelfile.BorrowedKey] = tensor.Checksum(frozen)
	}
	return m.Save(filepath.Join(f.dir, BestDir))
}

// BestLoss returns the validation loss of the best model, or +Inf if there is no whole one.
func (f *Folder) BestLoss() float64 {
	if weights, metadata, err := tensor.Read(filepath.Join(f.dir, BestDir, modelfile.WeightsFile)); err == nil {
		if status, err := unseal(weights, metadata); err == nil && status.ValidationLoss != nil {
			return *status.ValidationLoss
		}
	}
	return math.Inf(1)
}
