package slm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/datasets"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/atomicfile"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// ReadMetrics returns the steps that a run folder has logged.
func ReadMetrics(dir string) ([]Metrics, error) { return runfolder.ReadMetrics(dir) }

// Ensure is Train for a config that is edited and run again and again, as in a notebook: it makes c.Out hold
// the finished run of exactly c. Where the run there has other settings, data or model code, Train would
// refuse; Ensure renames it to Out~1, Out~2… and trains anew, or brings back the one that fits.
//
// It deletes nothing, and refuses a folder that it did not make.
func Ensure(ctx context.Context, c Config) (*Result, error) {
	return device.TryValue(func() (*Result, error) { return ensure(ctx, c) })
}

// Recall returns at once what Ensure has finished for c, or nil if Ensure has work to do. It starts no
// device and opens no data: it takes files to be unchanged while their sizes and times are.
func Recall(ctx context.Context, c Config) (result *Result, err error) {
	err = device.Try(func() error {
		want, err := c.label(ctx)
		if err != nil {
			return err
		}
		have, err := readLabel(c.Out)
		if err == nil && have.Key == want.Key && have.Files == want.Files && want.Files != "" {
			result = c.recalled(have)
		}
		return err
	})
	return result, err
}

// A label marks a run folder as made by Ensure, and says for what.
type label struct {
	Format int    `json:"format"`
	Key    string `json:"key"` // a hash of the settings and the model's code
	// Once the run is finished:
	Files   string  `json:"files,omitempty"`   // a hash of the data's stamp
	Weights string  `json:"weights,omitempty"` // the model's checksum
	Result  *Result `json:"result,omitempty"`
}

const (
	labelFile   = "label.json"
	labelFormat = 1
)

// label resolves c's model, and returns the label of its run. What only decides where and how
// fast it runs, or how often it reports, is left out.
func (c *Config) label(ctx context.Context) (l label, err error) {
	if c.Out == "" {
		return l, errors.New("the config has no Out; name the run's folder")
	}
	if c.Out = filepath.Clean(c.Out); len(c.Data) == 0 {
		c.Data = []string{datasets.Opticks}
	}
	tok, err := c.resolveModel(ctx)
	if err != nil {
		return l, err
	}
	job, err := c.job()
	if err != nil {
		return l, err
	}
	code, err := arch.Fingerprint(job.Model)
	if err != nil {
		return l, err
	}
	parts := []any{
		job.Settings, job.Steps, job.Model.Architecture(), job.Model, code, strings.ToLower(cmp.Or(c.DType, device.Auto)),
		tok.Fingerprint(), c.Data, append([]string{}, c.Validation...), c.Field, c.MaxTokens, c.MaxFiles, c.Embeddings,
	}
	if c.FromModel != nil {
		parts = append(parts, tensor.Checksum(c.FromModel.stored.Weights))
	}
	text, err := json.Marshal(parts)
	l = label{Format: labelFormat, Key: fmt.Sprintf("%.16x", sha256.Sum256(text))}
	sources := slices.Concat(c.Data, c.Validation)
	if _, err := os.Stat(c.Embeddings); err == nil {
		sources = append(sources, c.Embeddings)
	}
	if stamp := datasets.Stamp(sources); stamp != "" {
		l.Files = fmt.Sprintf("%.16x", sha256.Sum256([]byte(stamp)))
	}
	return l, err
}

// readLabel returns the zero label for a folder that has none.
func readLabel(dir string) (l label, err error) {
	path := filepath.Join(dir, labelFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	} else if err != nil {
		return l, err
	}
	if err = json.Unmarshal(data, &l); err == nil {
		err = modelfile.CheckFormat(l.Format, labelFormat)
	}
	if err != nil {
		return label{}, fmt.Errorf("%s does not describe a run: %w; move the folder away, or give the run another name", path, err)
	}
	return l, nil
}

func (l label) write(dir string) error {
	data, err := json.MarshalIndent(l, "", " ")
	if err != nil {
		return err
	}
	return atomicfile.Write(dir, atomicfile.Bytes(labelFile, append(data, '\n')))
}

// recalled returns the run that l describes, or nil unless it is finished and its files are as they were then.
func (c Config) recalled(l label) *Result {
	if l.Result == nil {
		return nil
	}
	m, err := Load(c.Out, Options{Device: c.Device, Architectures: []arch.Model{c.Model}, Progress: Quiet{}})
	if err != nil || tensor.Checksum(m.stored.Weights) != l.Weights {
		return nil
	}
	history, err := ReadMetrics(c.Out)
	if err != nil {
		return nil
	}
	l.Result.Model, l.Result.History, l.Result.Resumed = m, history, l.Result.Steps
	return l.Result
}

// withoutNotes is a Progress for work whose notes would repeat or mislead, such as Train's advice on a finished run.
type withoutNotes struct{ Progress }

func (withoutNotes) Note(string) {}

func ensure(ctx context.Context, c Config) (*Result, error) {
	c.Progress = orQuiet(c.Progress)
	want, err := c.label(ctx)
	if err != nil {
		return nil, err
	}
	have, err := c.claim(want.Key)
	if err != nil {
		return nil, err
	}
	first := c
	if have.Result != nil {
		first.Progress = withoutNotes{c.Progress}
	}
	result, err := train(ctx, first)
	if errors.Is(err, ErrOtherSettings) { // only reading the data can tell
		if err := c.setAside("the data or the folder's run"); err != nil {
			return nil, err
		}
		if err := startFolder(c.Out, want.Key); err != nil {
			return nil, err
		}
		result, err = train(ctx, c)
	}
	if err != nil {
		return nil, err
	}
	if have.Result != nil && result.Resumed == result.Steps {
		result.Sample, result.GrowthSeconds = have.Result.Sample, have.Result.GrowthSeconds
	}
	want.Result, want.Weights = result, tensor.Checksum(result.Model.stored.Weights)
	return result, want.write(c.Out)
}

// claim makes c.Out a run folder for the key, and returns its label.
func (c Config) claim(key string) (label, error) {
	have, err := readLabel(c.Out)
	if err != nil || have.Key == key {
		return have, err
	}
	if have.Key != "" {
		if err := c.setAside("the settings or the model's code"); err != nil {
			return have, err
		}
	} else if entries, _ := os.ReadDir(c.Out); len(entries) > 0 {
		return have, fmt.Errorf("%s holds files that are not from a named run, and stays as it is; give the run another name", c.Out)
	}
	entries, _ := os.ReadDir(filepath.Dir(c.Out)) // without the folder there are no earlier runs
	for _, entry := range slices.Backward(entries) {
		if suffix, ok := strings.CutPrefix(entry.Name(), filepath.Base(c.Out)+"~"); ok {
			dir := c.Out + "~" + suffix
			if earlier, _ := readLabel(dir); earlier.Key == key && os.Rename(dir, c.Out) == nil {
				c.Progress.Note("brought back the run with these settings from " + dir)
				return earlier, nil
			}
		}
	}
	return label{}, startFolder(c.Out, key)
}

// setAside renames c.Out, because the named thing has changed.
func (c Config) setAside(changed string) error {
	folder, err := runfolder.Open(c.Out) // fails while another process trains there
	if err != nil {
		return err
	}
	unsaved := folder.Unsaved()
	if err := folder.Close(); err != nil || unsaved { // with no weights in it, the folder serves the new run
		return err
	}
	for number := 1; ; number++ {
		dir := fmt.Sprintf("%s~%d", c.Out, number)
		if _, err := os.Lstat(dir); err != nil {
			c.Progress.Note(fmt.Sprintf("%s changed, so the earlier run moves to %s", changed, dir))
			return os.Rename(c.Out, dir)
		}
	}
}

// startFolder labels a run folder that has no weights yet.
func startFolder(dir, key string) error {
	folder, err := runfolder.Open(dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	// Train takes a folder with files in it only if it describes a run, and replaces the description.
	if err := folder.WriteRun(struct{}{}); err != nil {
		return err
	}
	return label{Format: labelFormat, Key: key}.write(dir)
}
