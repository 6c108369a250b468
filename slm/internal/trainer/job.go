// Package trainer trains any arch.Model: it compiles the steps, feeds them, grows
// the model on schedule, validates, and keeps the run folder.
package trainer

import (
	"time"

	"github.com/gomlx/compute/dtypes"

	"github.com/slmlab/slmlab/datasets/tokenizer"
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/internal/modelfile"
	"github.com/slmlab/slmlab/slm/internal/optimizer"
	"github.com/slmlab/slmlab/slm/internal/runfolder"
	"github.com/slmlab/slmlab/slm/internal/tensor"
)

// Rows is a source of rows of context+1 tokens, with document numbers for the first context of them.
type Rows interface {
	Len() int64
	Read(i int64, tokens, docs []int32)
}

// Job is a training run with every setting checked and filled in.
type Job struct {
	Settings
	Steps int

	Model      arch.Model // at its final size
	Given      tensor.Set // weights of the first stage that do not start at random
	Tokenizer  *tokenizer.Tokenizer
	Train      Rows // endless, and shuffled
	Validation Rows // may be nil

	Device *device.Device
	DType  dtypes.DType
	Fit
	lastLayer string // the scope of the final model's last layer
	// StepsInCall is the most steps in one call to the device; 0 picks what suits it.
	StepsInCall int

	Folder        *runfolder.Folder // nil to save nothing
	SaveEvery     int               // steps; 0 for never
	SaveInterval  time.Duration
	ValidateEvery int
	ShowEvery     int

	Note func(message string)
	Step func(runfolder.Metrics)
	Show func(step int, m modelfile.Model) // every ShowEvery steps
}

// Settings are what decides a run's result beside its length. A run goes on only with the same.
type Settings struct {
	// Inputs has the model's settings, and fingerprints of all that it reads.
	Inputs    map[string]any     `json:"inputs"`
	Seed      uint64             `json:"seed"`
	Rows      int                `json:"rows_per_step"`
	Optimizer optimizer.Settings `json:"optimizer"`
	Warmup    float64            `json:"warmup"`   // the share of the steps over which the rate rises
	Cooldown  float64            `json:"cooldown"` // and over which it falls to 0
	Growth    []Stage            `json:"growth"`
	// FreshOptimizer drops the optimizer's state at each growth step.
	FreshOptimizer bool `json:"fresh_optimizer"`
	// ValidationTokens is the most that a validation reads, in whole rows; 0 suits it to the run's length.
	ValidationTokens int `json:"validation_tokens,omitempty"`
	Context          int `json:"-"` // tokens in a row
}

// Stage is a stretch of a run in which the model has one size. Zeros mean the run's own.
type Stage struct {
	Layers int `json:"layers,omitempty"`
	Kernel int `json:"kernel,omitempty"`
	Batch  int `json:"batch,omitempty"`
	// Steps is the stage's length relative to the others: all are scaled to fill the run.
	Steps int `json:"steps"`
}

// Fit holds the settings that trade time for memory. They change the result only by rounding.
type Fit struct {
	MicroBatch int  `json:"micro_batch"` // the most rows in one forward pass
	Recompute  bool `json:"recompute"`
	LossChunk  int  `json:"loss_chunk"` // the most tokens whose logits are held at once
}

// Result is how a run ended.
type Result struct {
	runfolder.Status
	Model   modelfile.Model
	History []runfolder.Metrics
	// Resumed is the step from which this call went on.
	Resumed int
	// GrowthSeconds is the time that this call stood still at growth steps, waiting for the compiler included.
	GrowthSeconds float64
}
