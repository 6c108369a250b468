package cli

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/slmlab/slmlab/layers"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/arch"
)

type inspectCommand struct {
	Model *string `key:"from" placeholder:"DIR" help:"${model} Without one, the model that train would make from the same flags."`

	Prompt  *string `group:"Inside a --model" xor:"view" placeholder:"TEXT" help:"Attention, gates, multipliers and each layer's participation ratio on this text."`
	Taps    bool    `group:"Inside a --model" xor:"view" help:"The taps of every convolution."`
	Weight  string  `group:"Inside a --model" xor:"view" placeholder:"NAME" help:"One weight."`
	Surface string  `group:"Inside a --model" xor:"view" placeholder:"MATRIX" help:"W_0, ΔW and their sum for query, key, value, output, up or down."`

	Stage     int     `group:"A --surface" placeholder:"N" help:"Its stage, from 0."`
	Pass      float64 `group:"A --surface" placeholder:"X" help:"Its pass, from 0; it may lie between two."`
	Harmonics int     `group:"A --surface" placeholder:"N" help:"Keep only the first N."`
	Wave      string  `group:"A --surface" placeholder:"NAME" help:"Draw it with triangle or sine waves, in place of its own."`

	presetFlags
	runFlags
}

func (c inspectCommand) Run(e *env) error {
	settings, err := c.settings(e, c)
	inside := c.Prompt != nil || c.Taps || c.Weight != "" || c.Surface != ""
	switch {
	case err != nil:
		return err
	case c.Surface == "" && (c.Stage != 0 || c.Pass != 0 || c.Harmonics != 0 || c.Wave != ""):
		return errors.New("--stage, --pass, --harmonics and --wave pick a slice; name its matrix with --surface")
	case c.Model == nil && inside:
		return errors.New("only a trained model has something inside; give its folder with --model")
	case c.Model != nil && (settings["model"] != nil || settings["preset"] != nil):
		return errors.New("--model has its sizes already; leave out either it, or the preset and sizes")
	case c.Model == nil:
		return summarise(e, settings)
	}
	m, builtIn := settings["from"].(*slm.Model) // which reading the settings has loaded
	if !builtIn {
		m, err = loadModel(*c.Model)
	}
	switch {
	case err != nil:
		return err
	case !inside:
		return summarise(e, settings)
	case c.Prompt != nil:
		probe, err := m.Probe(e.ctx, *c.Prompt)
		return e.printUnless(err, probe, func() string { return probeTable(probe) })
	case c.Taps:
		taps, err := m.Taps()
		if err == nil && len(taps) == 0 {
			err = fmt.Errorf("a %s has no convolutions", m.Config().Architecture())
		}
		return e.printUnless(err, map[string]any{"taps": taps}, func() string { return tapsTable(taps) })
	case c.Weight != "":
		weight, err := m.Weight(c.Weight)
		return e.printUnless(err, weight, func() string { return arrayTable(weight) })
	}
	s, err := m.Surface(e.ctx, slm.SurfaceOptions{
		Stage: c.Stage, Matrix: strings.ToLower(c.Surface), Pass: c.Pass, Harmonics: c.Harmonics, Basis: layers.Basis(strings.ToLower(c.Wave)),
	})
	return e.printUnless(err, s, func() string { return arrayTable(s.Base, s.Delta, s.Sum) })
}

func (e *env) printUnless(err error, result any, text func() string) error {
	if err != nil {
		return err
	}
	return e.print(result, "%s", text())
}

func summarise(e *env, settings slm.Settings) error {
	config, err := settings.Config()
	if err != nil {
		return err
	}
	summary := struct {
		Architecture string     `json:"architecture"`
		Config       arch.Model `json:"config"`
		Parameters   int        `json:"parameters"`
		Trained      int        `json:"trained"`
		Parts        []slm.Part `json:"parts"`
		Memory       slm.Memory `json:"memory"`
	}{Architecture: config.Model.Architecture(), Config: config.Model}
	config.Progress = e.progress
	if summary.Memory, err = config.Memory(); err != nil {
		return err
	}
	summary.Parts, err = slm.Parts(config.Model)
	rows := []string{"part\tparameters\t"}
	row := func(name string, count int, remark string) {
		rows = append(rows, fmt.Sprintf("%s\t%11s\t%s", name, humanize.Comma(int64(count)), remark))
	}
	for _, part := range summary.Parts {
		if summary.Parameters += part.Parameters; part.Frozen {
			row(part.Name, part.Parameters, "frozen")
		} else {
			summary.Trained += part.Parameters
			row(part.Name, part.Parameters, "")
		}
	}
	row("all", summary.Parameters, "")
	row("trained", summary.Trained, "")
	need, size := summary.Memory, func(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
	return e.printUnless(err, summary, func() string {
		return fmt.Sprintf("%s\n\n%s\ntraining with a micro-batch of %d and recompute %t needs about %s: %s for weights, %s for the optimizer, %s for activations\n",
			arch.Describe(config.Model), table(rows), need.MicroBatch, need.Recompute, size(need.Total), size(need.Weights), size(need.Optimizer), size(need.Activations))
	})
}

func mean(values []float32, f func(float64) float64) (sum float64) {
	for _, value := range values {
		sum += f(float64(value))
	}
	return sum / float64(len(values))
}

func plain(x float64) float64 { return x }

func rootMeanSquare(values []float32) float64 {
	return math.Sqrt(mean(values, func(x float64) float64 { return x * x }))
}

const moreInJSON = "--json prints every value\n"

func arrayTable(arrays ...slm.Array) string {
	rows := []string{"name\tshape\tleast\tmost\tmean\troot mean square"}
	for _, a := range arrays {
		rows = append(rows, fmt.Sprintf("%s\t%v\t%.4g\t%.4g\t%.4g\t%.4g",
			a.Name, a.Shape, slices.Min(a.Values), slices.Max(a.Values), mean(a.Values, plain), rootMeanSquare(a.Values)))
	}
	return table(rows) + moreInJSON
}

func tapsTable(taps []slm.Array) string {
	rows := []string{"convolution\tmean size of each tap, from the oldest token to the present one"}
	for _, a := range taps {
		sizes := make([]float64, a.Shape[1])
		for i, tap := range a.Values {
			sizes[i%len(sizes)] += math.Abs(float64(tap)) / float64(a.Shape[0])
		}
		rows = append(rows, fmt.Sprintf("%s\t%.3f", a.Name, sizes))
	}
	return table(rows) + moreInJSON
}

func probeTable(probe slm.Probe) string {
	rows := []string{"layer\tparticipation\tattention entropy (bits)\tmean intent\tmean |MLP gate|\toutput size"}
	for _, l := range probe.Layers {
		entropy := mean(l.Attention.Values, func(p float64) float64 { return -p * math.Log2(max(p, 1e-30)) }) * float64(len(probe.Tokens))
		row := fmt.Sprintf("%s\t%.2f\t%.2f\t%.3f\t%.3f\t%.3g",
			l.Name, l.Participation, entropy, mean(l.Intent.Values, plain), mean(l.Gate.Values, math.Abs), rootMeanSquare(l.Output.Values))
		rows = append(rows, strings.ReplaceAll(row, "NaN", "-")) // the mean of what the layer lacks
	}
	if len(probe.Multipliers) > 0 {
		return table(rows) + "\n" + arrayTable(probe.Multipliers...)
	}
	return table(rows) + moreInJSON
}
