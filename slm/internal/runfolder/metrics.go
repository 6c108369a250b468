package runfolder

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// MetricsFile has a line of JSON for each step.
const MetricsFile = "metrics.jsonl"

// Metrics describes one training step.
type Metrics struct {
	Step int `json:"step"` // from 1
	// Loss is in nats a token, before the step's update. It is nil for a step that
	// was skipped because its loss or gradient was not finite.
	Loss           *float64 `json:"loss"`
	ValidationLoss *float64 `json:"validation_loss,omitempty"` // after the update, at the steps that validate
	GradientNorm   float64  `json:"gradient_norm"`             // before clipping
	RateScale      float64  `json:"rate_scale"`                // the share of the peak rates
	Tokens         int64    `json:"tokens"`                    // so far
	Seconds        float64  `json:"train_s"`                   // so far, less preparing, compiling and validating
	Layers         int      `json:"layers,omitempty"`          // of a model that grows
	Kernel         int      `json:"kernel,omitempty"`
}

// ReadMetrics returns the steps that a run folder has logged. It leaves out a last line that a crash cut short.
func ReadMetrics(dir string) ([]Metrics, error) {
	data, err := os.ReadFile(filepath.Join(dir, MetricsFile))
	if err != nil {
		return nil, err
	}
	history, _ := parseMetrics(data, -1)
	return history, nil
}

// History returns the steps that are logged, if any.
func (f *Folder) History() ([]Metrics, error) {
	history, err := ReadMetrics(f.dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return history, err
}

// parseMetrics returns the whole lines up to the given step, or all for −1, and the bytes that they take.
func parseMetrics(data []byte, last int) (history []Metrics, size int64) {
	for line := range bytes.Lines(data) {
		var m Metrics
		if text := bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\uFEFF"))); len(text) > 0 {
			if json.Unmarshal(text, &m) != nil || last >= 0 && m.Step > last {
				break
			}
			history = append(history, m)
		}
		size += int64(len(line))
	}
	return history, size
}

// StartLog opens the metrics for the steps after the given one, dropping any
// that an earlier process logged beyond it, and returns those up to it.
func (f *Folder) StartLog(step int) ([]Metrics, error) {
	path := filepath.Join(f.dir, MetricsFile)
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	history, size := parseMetrics(data, step)
	_ = f.log.Close() // fails only if this is the first start
	if f.log, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o666); err != nil {
		return nil, err
	}
	if err = f.log.Truncate(size); err == nil {
		_, err = f.log.Seek(size, 0)
	}
	if err == nil && size > 0 && data[size-1] != '\n' {
		_, err = f.log.WriteString("\n")
	}
	return history, err
}

// Log appends steps to the metrics.
func (f *Folder) Log(steps []Metrics) error {
	var lines bytes.Buffer
	for _, m := range steps {
		if err := json.NewEncoder(&lines).Encode(m); err != nil {
			return err
		}
	}
	_, err := f.log.Write(lines.Bytes())
	return err
}
