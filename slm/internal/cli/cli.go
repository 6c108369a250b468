// Package cli is the slm command: flags in, a library call, text or JSON out.
// Results go to standard output and progress to standard error.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/slmlab/slmlab/slm"
	"github.com/slmlab/slmlab/slm/internal/device"
	"github.com/slmlab/slmlab/slm/trained"
)

// commands is the whole command line. Each command has a file of its own, with a struct of flags and a Run method.
type commands struct {
	globals

	Train    trainCommand     `cmd:"" help:"Train a model, or go on with a run that stopped."`
	Compare  compareCommand   `cmd:"" help:"Train several presets or configs on the same budget, and compare them."`
	Grow     growCommand      `cmd:"" help:"Add layers or kernel width to a model, without changing what it computes."`
	Generate generateCommand  `cmd:"" help:"Continue a text."`
	Score    scoreCommand     `cmd:"" help:"Show how much each token of standard input surprises a model."`
	Eval     evalCommand      `cmd:"" help:"Measure a model's loss on text, or its accuracy at multiple choice."`
	Tokenize tokenizeCommand  `cmd:"" help:"Turn text into token ids and back, or learn a vocabulary."`
	Prepare  prepareCommand   `cmd:"" help:"Tokenize data once, into a folder to train on."`
	Inspect  inspectCommand   `cmd:"" help:"Count a model's parameters and memory, or look inside it."`
	Plot     plotCommand      `cmd:"" help:"Draw a model's surfaces, attention, gates or taps, or the loss of runs, as a web page."`
	Import   importCommand    `cmd:"" help:"Make a model folder of a NeonBench checkpoint."`
	Export   exportCommand    `cmd:"" help:"Write a model in fp32, fp16, bf16 or int8."`
	Bench    benchCommands    `cmd:"" help:"Measure speed."`
	Notebook notebookCommands `cmd:"" help:"Open, run and export Go notebooks, and run scripts."`
	Doctor   doctorCommand    `cmd:"" help:"Say what this machine offers, and what is missing."`
	Version  versionCommand   `cmd:"" help:"Print the version."`
}

type benchCommands struct {
	Train    benchTrainCommand    `cmd:"" help:"Time training steps."`
	Generate benchGenerateCommand `cmd:"" help:"Time generating text."`
	Tokenize benchTokenizeCommand `cmd:"" help:"Time preparing data."`
}

type globals struct {
	Device string `enum:"auto,cpu,cuda" default:"auto" help:"Where to compute: auto, cpu or cuda."`
	JSON   bool   `help:"Print the result as one JSON object."`
}

// env is what a command's Run method gets.
type env struct {
	globals
	deviceGiven bool // whether --device was typed, and so overrides a config file
	ctx         context.Context
	stdin       io.Reader
	stdout      io.Writer
	stderr      io.Writer
	progress    *terminal
}

// print writes result as JSON with --json, and otherwise the formatted text.
func (e *env) print(result any, format string, args ...any) error {
	e.progress.finish()
	if e.JSON {
		encoder := json.NewEncoder(e.stdout)
		encoder.SetEscapeHTML(false)
		return encoder.Encode(result)
	}
	_, err := fmt.Fprintf(e.stdout, format, args...)
	return err
}

// Main runs the command line args and exits. The first Ctrl-C or SIGTERM asks
// the command to stop; a second ends the process at once.
func Main(args []string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	os.Exit(Run(ctx, args, os.Stdin, os.Stdout, os.Stderr))
}

// The exit statuses beside 0.
const (
	failed      = 1
	misused     = 2
	interrupted = 130
)

// Run runs the command line args and returns its exit status.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	var line commands
	helped := false
	parser := kong.Must(&line, kong.Name("slm"), kong.Description("Train, grow, inspect and run small language models."),
		kong.Writers(stdout, stderr), kong.Exit(func(int) { helped = true }),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}), kong.WithHyphenPrefixedParameters(true),
		kong.Vars{
			"presets": strings.Join(slm.Presets(), ", "), "recipes": strings.Join(slm.Recipes(), ", "),
			"model": "A model folder, a run folder, or one of ours: " + strings.Join(trained.Names(), ", ") + ".",
		})
	if len(args) == 0 {
		args = []string{"--help"}
	}
	parsed, err := parser.Parse(args)
	if helped {
		return 0
	} else if err != nil {
		hint := "see --help"
		if strings.HasPrefix(err.Error(), "unexpected argument") && slices.Contains(args, "--data") {
			hint = "repeat --data for each path, or put a glob in quotes"
		}
		fmt.Fprintf(stderr, "slm: %v; %s\n", err, hint)
		return misused
	}

	e := &env{globals: line.globals, ctx: ctx, stdin: stdin, stdout: stdout, stderr: stderr, progress: newTerminal(stderr)}
	e.deviceGiven = slices.ContainsFunc(parsed.Path, func(p *kong.Path) bool { return p.Flag != nil && p.Flag.Name == "device" })
	err = device.Try(func() error { return parsed.Run(e) })
	e.progress.finish()
	switch {
	case err == nil:
		return 0
	case errors.Is(err, context.Canceled):
		if err.Error() == context.Canceled.Error() {
			err = errors.New("interrupted")
		}
		fmt.Fprintln(stderr, "slm:", err)
		return interrupted
	}
	fmt.Fprintln(stderr, "slm:", err)
	if script, ok := errors.AsType[scriptError](err); ok {
		return script.ExitCode()
	}
	return failed
}
