package cli

import (
	"bufio"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"

	"github.com/slmlab/slmlab/kernel"
	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/device"
)

type dtypeFlag struct {
	DType string `name:"dtype" default:"auto" help:"Round the matrices for speed: fp32, bf16 or int8. Auto rounds nothing on the CPU, and is bf16 on CUDA."`
}

func (f dtypeFlag) options(e *env) slm.Options {
	return slm.Options{Device: e.Device, DType: f.DType, Progress: e.progress}
}

// modelFlags are those of every command that runs a model.
type modelFlags struct {
	Model string `required:"" placeholder:"DIR" help:"${model}"`
	dtypeFlag
}

func (f modelFlags) load(e *env) (*slm.Model, error) { return loadModel(f.Model, f.options(e)) }

type generateCommand struct {
	modelFlags
	Prompt            []string `sep:"none" placeholder:"TEXT" help:"The text to continue; repeat the flag for several. Without it, prompts are read from standard input."`
	Samples           int      `default:"1" help:"Continuations of each prompt."`
	Tokens            int      `default:"128" help:"The most new tokens; end-of-text stops sooner."`
	Temperature       float64  `default:"0.8" help:"1 is the model's own distribution; 0 takes the likeliest token."`
	TopK              int      `placeholder:"K" help:"Keep the K likeliest tokens; 0 keeps all."`
	TopP              float64  `default:"1" help:"Keep the fewest likeliest tokens that make up this share; 1 keeps all."`
	RepetitionPenalty float64  `default:"1" help:"Above 1, makes tokens that have occurred less likely."`
	Seed              *uint64  `placeholder:"N" help:"The same seed gives the same text; a new one by default."`
}

// continuation is what one prompt gave.
type continuation struct {
	Text     string    `json:"text"`
	Tokens   []int32   `json:"tokens"`
	LogProbs []float32 `json:"logprobs"`
	Prompt   string    `json:"prompt"`
}

// generated is the first continuation, and all of them where there are several.
type generated struct {
	continuation
	Seed    uint64         `json:"seed"`
	Samples []continuation `json:"samples,omitempty"`
}

const mostSamples = 4096

// sampling gives the zeros that the library reads as defaults the meaning that they have in other tools.
func (c generateCommand) sampling() (slm.GenerateOptions, error) {
	o := slm.GenerateOptions{Tokens: c.Tokens, Temperature: c.Temperature, TopK: c.TopK, TopP: c.TopP, RepetitionPenalty: c.RepetitionPenalty}
	switch err := o.Check(); {
	case err != nil:
		return o, err
	case c.RepetitionPenalty == 0:
		return o, errors.New("the repetition penalty is 0; it must be above 0, and 1 does nothing")
	case c.Samples < 1 || c.Samples > mostSamples:
		return o, fmt.Errorf("samples is %d; it must be from 1 to %d", c.Samples, mostSamples)
	case c.TopP == 0:
		o.TopK = 1
	}
	return o, nil
}

func (c generateCommand) Run(e *env) error {
	options, err := c.sampling()
	if err != nil {
		return err
	}
	m, err := c.load(e)
	if err != nil {
		return err
	}
	switch {
	case len(c.Prompt) > 0:
	case isTerminal(e.stdin):
		return c.converse(e, m, options)
	default:
		text, err := e.readText()
		if err != nil {
			return err
		}
		c.Prompt = []string{strings.TrimSuffix(text, "\n")} // the one that echo adds
	}
	return c.write(e, m, options, c.Prompt)
}

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// converse continues each line that is typed.
func (c generateCommand) converse(e *env, m *slm.Model, options slm.GenerateOptions) error {
	e.progress.Note("Type the start of a text and press Enter. Ctrl-D ends.")
	lines := bufio.NewScanner(e.stdin)
	for {
		fmt.Fprint(e.stderr, "> ")
		var more bool
		if err := device.Await(e.ctx, func() error { more = lines.Scan(); return lines.Err() }); err != nil || !more {
			fmt.Fprintln(e.stderr)
			return err
		}
		if err := c.write(e, m, options, []string{lines.Text()}); err != nil {
			return err
		}
	}
}

// write streams the first continuation as it is made, and prints the others after it.
func (c generateCommand) write(e *env, m *slm.Model, options slm.GenerateOptions, prompts []string) error {
	if options.Seed = uint64(rand.Uint32()); c.Seed != nil {
		options.Seed = *c.Seed
	}
	var rows []string
	for _, prompt := range prompts {
		rows = append(rows, slices.Repeat([]string{prompt}, c.Samples)...)
	}
	all, texts := make([]continuation, len(rows)), make([]strings.Builder, len(rows))
	for i, prompt := range rows {
		all[i] = continuation{Tokens: []int32{}, LogProbs: []float32{}, Prompt: prompt}
	}
	if c.Tokens == 0 {
		rows = nil
	}
	shown := func(text string) string { return text }
	if isTerminal(e.stdout) {
		shown = kernel.Printable
	}
	unsaid := all[0].Prompt // held back until the notes on standard error are over
	for piece, err := range m.GenerateBatch(e.ctx, rows, options) {
		if err == nil && piece.Prompt == 0 && !e.JSON {
			_, err = fmt.Fprint(e.stdout, shown(unsaid+piece.Text))
			unsaid = ""
		}
		if err != nil {
			return err
		}
		row := &all[piece.Prompt]
		row.Tokens, row.LogProbs = append(row.Tokens, piece.Token), append(row.LogProbs, piece.LogProb)
		texts[piece.Prompt].WriteString(piece.Text)
	}
	rest := []string{unsaid}
	for i := range all {
		if all[i].Text = texts[i].String(); i > 0 {
			rest = append(rest, all[i].Prompt+all[i].Text)
		}
	}
	result := generated{continuation: all[0], Seed: options.Seed}
	if len(all) > 1 {
		result.Samples = all
	}
	return e.print(result, "%s\n", shown(strings.Join(rest, "\n---\n")))
}
