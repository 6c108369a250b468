package cli

import (
	"path/filepath"
	"reflect"
	"strings"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

// presetFlags say where a run's settings start from.
type presetFlags struct {
	Preset *string `placeholder:"NAME" help:"Model and settings to start from: ${presets}. Default: neon213-tiny."`
	Config string  `placeholder:"FILE" help:"Config file in TOML; flags override it."`
}

// runFlags are the flags that describe a run. Each stands for the setting of a
// config file that its key names, and overrides the file if it is given.
type runFlags struct {
	Steps *int    `key:"steps" placeholder:"N" help:"Optimizer steps."`
	Batch *int    `key:"batch" placeholder:"N" help:"Rows in one forward pass."`
	Seed  *uint64 `key:"seed" placeholder:"N" help:"Seed of the weights, the order of the data, and dropout."`

	Data      []string `group:"Data" key:"data" sep:"none" placeholder:"PATH" help:"File, folder, glob, hf:// path, or - for standard input; may be repeated. Default: Newton's Opticks."`
	Field     *string  `group:"Data" key:"field" placeholder:"NAME" help:"JSON field or Parquet column with the text."`
	Tokenizer *string  `group:"Data" key:"tokenizer" placeholder:"T" help:"bytes, gpt2, gpt2-16k, or a tokenizer.json."`
	MaxTokens *int64   `group:"Data" key:"max_tokens" placeholder:"N" help:"Read at most this many tokens."`
	MaxFiles  *int     `group:"Data" key:"max_files" placeholder:"N" help:"Read at most this many files."`

	Context         *int      `group:"Model" key:"model.context" placeholder:"N" help:"Tokens in a row."`
	Width           *int      `group:"Model" key:"model.width" placeholder:"N" help:"Channels of the residual stream."`
	Heads           *int      `group:"Model" key:"model.heads" placeholder:"N" help:"Attention heads."`
	Hidden          *int      `group:"Model" key:"model.hidden" placeholder:"N" help:"Channels of the MLP."`
	Layers          *int      `group:"Model" key:"model.layers" placeholder:"N" help:"neon213: blocks."`
	Kernel          *int      `group:"Model" key:"model.kernel" placeholder:"N" help:"neon213: taps in a convolution."`
	NoIntentGate    *bool     `group:"Model" key:"model.no_intent_gate" help:"neon213: leave the intent gate out."`
	Init            *string   `group:"Model" key:"model.init" placeholder:"NAME" help:"neon213: identity or uniform."`
	Passes          []int     `group:"Model" key:"model.passes" placeholder:"N" help:"DeltaSLM: passes of each stage."`
	DepthCycles     []float64 `group:"Model" key:"model.depth_cycles" placeholder:"X" help:"DeltaSLM: most cycles in depth, for each stage."`
	Order           *int      `group:"Model" key:"model.order" placeholder:"N" help:"DeltaSLM: harmonics in a surface."`
	State           *int      `group:"Model" key:"model.state" placeholder:"N" help:"DeltaSLM: channels of the tracker."`
	Basis           *string   `group:"Model" key:"model.basis" placeholder:"NAME" help:"DeltaSLM: triangle, sine or none."`
	Tracker         *bool     `group:"Model" key:"model.tracker" negatable:"" help:"DeltaSLM: use the tracker."`
	Rope            *bool     `group:"Model" key:"model.rope" negatable:"" help:"DeltaSLM: use RoPE."`
	FrozenEmbedding *bool     `group:"Model" key:"model.frozen_embedding" negatable:"" help:"DeltaSLM: keep the embedding fixed."`
	Dropout         *float64  `group:"Model" key:"model.dropout" placeholder:"X" help:"DeltaSLM: dropout rate."`

	Optimizer *string `group:"Optimizer" key:"optimizer.name" placeholder:"NAME" help:"muon or adamw."`

	Accumulate *int    `group:"Memory" key:"accumulate" placeholder:"N" help:"Forward passes in one step."`
	Devices    *int    `group:"Memory" key:"devices" placeholder:"N" help:"GPUs that share each batch."`
	Recompute  *bool   `group:"Memory" key:"recompute" negatable:"" help:"Recompute each layer in the backward pass, even where memory would do without."`
	Memory     *string `group:"Memory" key:"memory" placeholder:"SIZE" help:"Fit into this much device memory, such as 2GiB."`
	DType      *string `group:"Memory" key:"dtype" name:"dtype" placeholder:"TYPE" help:"Activations: bf16, fp32, or auto for bf16 on a GPU."`
}

// trainingFlags are runFlags with those that only a whole run needs.
type trainingFlags struct {
	runFlags
	Validation []string `group:"Data" key:"validation" sep:"none" placeholder:"PATH" help:"Validation data. Default: a held-out part of --data."`
	Embeddings *string  `group:"Data" key:"embeddings" placeholder:"SOURCE" help:"A frozen embedding's table: gpt2, a safetensors file, or random."`

	Recipe      *string  `group:"Optimizer" key:"recipe" placeholder:"NAME" help:"Optimizer and growth defaults: ${recipes}."`
	Rate        *float64 `group:"Optimizer" key:"optimizer.rate" placeholder:"X" help:"AdamW's peak rate."`
	MuonRate    *float64 `group:"Optimizer" key:"optimizer.muon_rate" placeholder:"X" help:"Muon's peak rate."`
	WeightDecay *float64 `group:"Optimizer" key:"optimizer.groups.base.decay" placeholder:"X" help:"Weight decay of the group base."`
	Clip        *float64 `group:"Optimizer" key:"optimizer.clip" placeholder:"X" help:"Most global norm of the gradient; 0 for no limit."`
	Warmup      *float64 `group:"Optimizer" key:"optimizer.warmup" placeholder:"SHARE" help:"Share of the steps over which the rates rise."`
	Cooldown    *float64 `group:"Optimizer" key:"optimizer.cooldown" placeholder:"SHARE" help:"Share of the steps over which they fall to 0."`

	SaveEvery        *int     `group:"Saving" key:"save_every" placeholder:"N" help:"Steps between checkpoints."`
	SaveMinutes      *float64 `group:"Saving" key:"save_minutes" placeholder:"X" help:"Most minutes between checkpoints. Default: 10."`
	ValidateEvery    *int     `group:"Saving" key:"validate_every" placeholder:"N" help:"Steps between validations."`
	ValidationTokens *int     `group:"Saving" key:"validation_tokens" placeholder:"N" help:"Most tokens that a validation reads."`
}

// rateOverFile makes --rate win over a config file's rate for the group base.
func (f trainingFlags) rateOverFile(config slm.Config) slm.Config {
	if base, ok := config.Optimizer.Groups[arch.BaseGroup]; ok && f.Rate != nil {
		base.Rate = nil
		config.Optimizer.Groups[arch.BaseGroup] = base
	}
	return config
}

// settings returns the settings of the preset and the config file, under those of the command's flags.
func (f presetFlags) settings(e *env, command any) (settings slm.Settings, err error) {
	if settings = (slm.Settings{}); f.Config != "" {
		if settings, err = slm.ReadSettings(f.Config); err != nil {
			return nil, err
		}
	}
	if f.Preset != nil {
		settings.Set("preset", *f.Preset)
	}
	flags := reflect.ValueOf(command)
	for _, field := range reflect.VisibleFields(flags.Type()) {
		if key, value := field.Tag.Get("key"), flags.FieldByIndex(field.Index); key != "" && !value.IsNil() {
			settings.Set(key, reflect.Indirect(value).Interface())
		}
	}
	if e.deviceGiven {
		settings.Set("device", e.Device)
	}
	if name, _ := settings["from"].(string); isTrained(name) {
		settings["from"], err = loadModel(name)
	}
	return settings, err
}

// config returns the run that the command's settings describe, reporting to the terminal.
func (f presetFlags) config(e *env, command any) (config slm.Config, settings slm.Settings, err error) {
	if settings, err = f.settings(e, command); err == nil {
		config, err = settings.Config()
	}
	config.Progress = e.progress
	return config, settings, err
}

// stem is a file's name without its folder and extension.
func stem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
