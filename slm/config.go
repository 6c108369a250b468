package slm

import (
	"github.com/slmlab/slmlab/slm/arch"
	"github.com/slmlab/slmlab/slm/internal/trainer"
)

// Config describes a training run. A zero or nil field means the default, and
// the JSON keys are those of a config file.
type Config struct {
	// Model is the architecture at its final size. Its Vocab follows the tokenizer.
	// It may be nil when fine-tuning.
	Model arch.Model `json:"-"`
	// From is a model folder to fine-tune, and FromModel the same for a model in memory, such as one from trained.Load.
	From      string `json:"from"`
	FromModel *Model `json:"-"`

	// Data and Validation name text in any way that datasets.Options takes. The
	// default is Newton's Opticks, with a part held out.
	Data       []string `json:"data"`
	Validation []string `json:"validation"`
	Field      string   `json:"field"`      // the JSON field or Parquet column with the text
	MaxTokens  int64    `json:"max_tokens"` // limits on how much of Data is read
	MaxFiles   int      `json:"max_files"`
	// Tokenizer is "bytes", "gpt2", "gpt2-16k" or a tokenizer.json. The default is
	// that of prepared Data, else the named one with the model's Vocab, else "bytes".
	Tokenizer string `json:"tokenizer"`
	// Embeddings fills a frozen embedding: "gpt2" (the default), a safetensors file, or "random".
	Embeddings string `json:"embeddings"`

	Steps      int    `json:"steps"`
	Batch      int    `json:"batch"`      // rows in one forward pass
	Accumulate int    `json:"accumulate"` // forward passes in one step
	Seed       uint64 `json:"seed"`

	// Recipe supplies the defaults of Optimizer and Growth; see Recipes.
	Recipe    string    `json:"recipe"`
	Optimizer Optimizer `json:"optimizer"`
	// Growth lists the stages of a model that grows. An empty, non-nil list turns a recipe's growth off.
	Growth []Stage `json:"growth"`

	// Out is the run folder. Without one nothing is saved.
	Out              string  `json:"out"`
	SaveEvery        int     `json:"save_every"`        // steps between checkpoints
	SaveMinutes      float64 `json:"save_minutes"`      // the most time between checkpoints; 10
	ValidateEvery    int     `json:"validate_every"`    // steps between validations; a fifth of the run, from 50 to 1,000
	ValidationTokens int     `json:"validation_tokens"` // the most that one reads; by default a twentieth of the run's
	SampleEvery      int     `json:"sample_every"`      // steps between samples of text; only at the end by default

	Device  string `json:"device"`  // "auto", "cpu" or "cuda"
	Devices int    `json:"devices"` // GPUs that share each batch; 1
	DType   string `json:"dtype"`   // of the activations: "auto", "bf16" or "fp32"
	// Recompute keeps only each layer's input for the backward pass.
	Recompute bool `json:"recompute"`
	// MemoryLimit, such as "2GiB", picks recomputation, loss chunks and micro-batches
	// to fit. The default is a GPU's free memory, or half of the machine's.
	MemoryLimit string `json:"memory"`

	Progress Progress `json:"-"`

	noSample bool // at the end
}

// Optimizer holds the settings of AdamW and Muon, and the schedule of their rates.
type Optimizer struct {
	Name     string   `json:"name"`      // "muon" or "adamw"
	Rate     float64  `json:"rate"`      // AdamW's peak rate
	MuonRate float64  `json:"muon_rate"` // Muon's
	Beta1    *float64 `json:"beta1"`
	Beta2    *float64 `json:"beta2"`
	Momentum *float64 `json:"momentum"` // Muon's
	Clip     *float64 `json:"clip"`     // the most that the gradient's norm may be; 0 for no limit
	Warmup   *float64 `json:"warmup"`   // the share of the run over which the rates rise
	Cooldown *float64 `json:"cooldown"` // and over which they fall to 0
	// Fresh drops the optimizer's state at each growth step.
	Fresh *bool `json:"fresh"`
	// Groups sets the rate and weight decay of optimizer groups by name.
	Groups map[string]Group `json:"groups"`
}

// Group is AdamW's peak rate and the weight decay for some of a model's weights.
type Group struct {
	Rate  *float64 `json:"rate"`
	Decay *float64 `json:"decay"`
}

// Stage is a stretch of a run in which the model has one size. Its fields are Layers, Kernel and Batch,
// where 0 means the run's own, and Steps, its length relative to the other stages.
type Stage = trainer.Stage
