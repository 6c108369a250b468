package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/slmlab/slmlab/kernel/figure"
	"github.com/slmlab/slmlab/kernel/page"
	"github.com/slmlab/slmlab/kernel/plot"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/atomicfile"
)

type plotCommand struct {
	Figures []string `arg:"" name:"figure" enum:"loss,surface,harmonics,tracker,taps,attention,intent,gates,participation,surprise" help:"One or more of: ${enum}."`
	Model   []string `required:"" sep:"none" placeholder:"DIR" help:"${model} Repeat it to compare runs in loss, or models in taps."`
	Out     string   `placeholder:"FILE" help:"The page to write. Without it, the first figure's name with .html."`
	Prompt  string   `placeholder:"TEXT" help:"The text that tracker, attention, intent, gates, participation and surprise read."`

	Stage  int     `group:"surface, harmonics and tracker" placeholder:"N" help:"The stage, from 0."`
	Matrix string  `group:"surface, harmonics and tracker" placeholder:"NAME" help:"query (the default), key, value, output, up or down."`
	Part   string  `group:"surface, harmonics and tracker" placeholder:"NAME" help:"delta for ΔW (the default), base for W_0, or sum."`
	Pass   float64 `group:"surface, harmonics and tracker" placeholder:"X" help:"The pass, from 0; it may lie between two."`
	Corner int     `group:"surface, harmonics and tracker" placeholder:"N" help:"Only the first N rows and columns, to see single waves."`

	Layer       []int  `group:"attention" placeholder:"N" help:"Only these layers or passes, from 0."`
	Convolution string `group:"taps" placeholder:"NAME" help:"Only this one, such as blocks.0.attn.conv_k. Of several models, the first by default."`
}

func (c plotCommand) Run(e *env) error {
	out := cmp.Or(c.Out, c.Figures[0]+".html")
	if !slices.Contains([]string{".html", ".htm"}, strings.ToLower(filepath.Ext(out))) {
		return fmt.Errorf("--out is %s; the figures are a web page, so end it in .html", out)
	}
	var models []*slm.Model
	if slices.ContainsFunc(c.Figures, func(name string) bool { return name != "loss" }) {
		for _, dir := range c.Model {
			m, err := loadModel(dir, slm.Options{Device: e.Device, Progress: e.progress})
			if err != nil {
				return err
			}
			models = append(models, m)
		}
	}
	var charts []plot.Chart
	for _, name := range c.Figures {
		chart, err := c.chart(e.ctx, name, models)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		charts = append(charts, chart)
	}
	if err := e.writePage(out, charts...); err != nil {
		return err
	}
	return e.print(map[string]any{"out": out, "figures": c.Figures}, "%s\n", out)
}

func (e *env) writePage(path string, charts ...plot.Chart) error {
	var html bytes.Buffer
	if err := page.Figures(&html, charts...); err != nil {
		return cmp.Or(e.ctx.Err(), err)
	}
	return atomicfile.Replace(path, html.Bytes())
}

func (c plotCommand) chart(ctx context.Context, name string, models []*slm.Model) (plot.Chart, error) {
	switch {
	case name == "loss":
		return figure.Loss(c.Model...)
	case name == "taps" && (len(models) > 1 || c.Convolution != ""):
		return figure.GrowingTaps(c.Convolution, figure.Names(c.Model), models...)
	case len(models) > 1:
		return nil, fmt.Errorf("it draws one model, and there are %d; only loss and taps compare several", len(models))
	}
	m, slice := models[0], figure.Slice{Stage: c.Stage, Matrix: strings.ToLower(c.Matrix), Part: strings.ToLower(c.Part), Pass: c.Pass, Corner: c.Corner}
	switch name {
	case "taps":
		return figure.Taps(m)
	case "surface":
		return figure.Surface(ctx, m, slice)
	case "harmonics":
		return figure.Harmonics(ctx, m, slice)
	}
	if c.Prompt == "" {
		return nil, errors.New("it shows a model reading a text; give one with --prompt")
	}
	switch name {
	case "tracker":
		return figure.Tracker(ctx, m, c.Prompt, slice)
	case "attention":
		return figure.Attention(ctx, m, c.Prompt, c.Layer...)
	case "intent":
		return figure.Intent(ctx, m, c.Prompt)
	case "gates":
		return figure.Gates(ctx, m, c.Prompt)
	case "participation":
		return figure.Participation(ctx, m, c.Prompt)
	}
	return figure.Surprise(ctx, m, c.Prompt)
}
