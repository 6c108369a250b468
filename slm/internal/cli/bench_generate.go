package cli

import (
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

type benchGenerateCommand struct {
	Preset string `default:"neon213" help:"The model, with random weights: ${presets}."`
	dtypeFlag
	Batch       int     `default:"1" help:"Prompts at once."`
	Context     int     `placeholder:"N" help:"The model's context, in place of the preset's."`
	Prompt      int     `placeholder:"N" help:"Tokens in each prompt (128, or half of a shorter context)."`
	Tokens      int     `default:"128" help:"New tokens for each prompt."`
	Temperature float64 `help:"Time sampling, and not the likeliest token."`
	TopK        int     `placeholder:"K" help:"Time sampling from the K likeliest tokens."`
	TopP        float64 `placeholder:"P" help:"Time sampling from the likeliest tokens that make up this share."`
	Runs        int     `default:"5" help:"Report the best of this many runs."`
	Uncached    bool    `help:"Run the whole text again for every token."`
	whenReadyFlag
}

func (c benchGenerateCommand) Run(e *env) error {
	preset, err := slm.Preset(c.Preset)
	if err == nil && c.Context != 0 {
		preset.Model, err = arch.With(preset.Model, map[string]any{"context": c.Context})
	}
	if err != nil {
		return err
	}
	bench := slm.GenerationBench{
		Model: preset.Model, Options: c.options(e), Batch: c.Batch, Prompt: c.Prompt, Runs: c.Runs, Uncached: c.Uncached,
		GenerateOptions: slm.GenerateOptions{Tokens: c.Tokens, Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP},
		Ready:           func() error { return c.wait(e) },
	}
	speed, err := slm.BenchGenerate(e.ctx, bench)
	if err != nil {
		return err
	}
	return e.print(speed, "%.0f tokens/s in %s: %.1f ms for the prompt, then %.3f ms a token, reading weights at %.1f GB/s; ready after %.1f s\n",
		speed.TokensPerSecond, speed.DType, speed.PrefillMillis, speed.TokenMillis, speed.ReadGBPerSecond, speed.ReadySeconds)
}
