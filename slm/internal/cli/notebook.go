package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/slmlab/slmlab"
	"github.com/slmlab/slmlab/kernel/jupyter"
	"github.com/slmlab/slmlab/slm/internal/device"
)

type notebookCommands struct {
	Open   notebookOpenCommand   `cmd:"" default:"withargs" help:"Open JupyterLab with the Go kernel (the default)."`
	Run    notebookRunCommand    `cmd:"" help:"Run notebooks without a browser, or one Go file that imports the library."`
	Export notebookExportCommand `cmd:"" help:"Write a notebook as one HTML page that works offline."`
	Setup  notebookSetupCommand  `cmd:"" help:"Install JupyterLab and the Go kernel now, for use offline."`
}

type jupyterFlags struct {
	Python string `placeholder:"PATH" help:"Use the JupyterLab of this Python in place of a private one."`
}

func (f jupyterFlags) withSession(e *env, use func(*jupyter.Session) error) error {
	cuda := e.Device == device.CUDA || e.Device == device.Auto && device.FindGPU() == nil
	session, err := jupyter.Open(e.ctx, jupyter.Config{Source: slmlab.Source, Python: f.Python, CUDA: cuda, Note: e.progress.Note})
	if err != nil {
		return err
	}
	defer session.Close()
	return use(session)
}

type notebookOpenCommand struct {
	jupyterFlags
	Path      string `arg:"" optional:"" help:"A notebook or a folder. Without one, the walkthroughs are put in ./notebooks and opened."`
	Port      int    `default:"8888" help:"The first port to try on 127.0.0.1."`
	NoBrowser bool   `help:"Only print the address."`
}

func (c notebookOpenCommand) Run(e *env) error {
	return c.withSession(e, func(session *jupyter.Session) error {
		var printErr error
		err := session.Lab(e.ctx, jupyter.LabOptions{Path: c.Path, Port: c.Port, Browser: !c.NoBrowser, Ready: func(url string) {
			e.progress.Note("JupyterLab is ready; Ctrl-C stops it")
			printErr = e.print(map[string]string{"url": url}, "%s\n", url)
		}})
		return errors.Join(err, printErr)
	})
}

type notebookRunCommand struct {
	jupyterFlags
	Save string   `enum:"none,all,static" default:"none" help:"Which outputs to write back: none, all, or static (small pictures, for committing)."`
	Args []string `arg:"" name:"file" passthrough:"partial" help:"Notebooks, or a Go file followed by its own arguments."`
}

// scriptError is the failure of a script, whose exit status becomes ours.
type scriptError struct{ *exec.ExitError }

func (c notebookRunCommand) Run(e *env) error {
	if filepath.Ext(c.Args[0]) == ".go" {
		return c.withSession(e, func(session *jupyter.Session) error {
			script, err := session.Script(e.ctx, c.Args[0], c.Args[1:]...)
			if err != nil {
				return err
			}
			script.Stdin, script.Stdout, script.Stderr = e.stdin, e.stdout, e.stderr
			err = script.Run()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
				err = scriptError{exit}
			}
			if err != nil {
				return fmt.Errorf("%s: %w", c.Args[0], cmp.Or(e.ctx.Err(), err))
			}
			return nil
		})
	}

	// All that follows a script is the script's, so parsing stopped at the first file. After a notebook, flags are still ours.
	var rest struct {
		Device, Python, Save string
		JSON                 bool
		Files                []string `arg:""`
	}
	if _, err := kong.Must(&rest, kong.NoDefaultHelp()).Parse(c.Args); err != nil {
		return fmt.Errorf("%w; see `slm notebook run --help`", err)
	}
	e.Device, e.JSON, c.Python = cmp.Or(rest.Device, e.Device), e.JSON || rest.JSON, cmp.Or(rest.Python, c.Python)
	return c.withSession(e, func(session *jupyter.Session) error {
		start := time.Now()
		for _, file := range rest.Files {
			e.progress.Note("running " + file)
			if err := session.Run(e.ctx, file, jupyter.Outputs(cmp.Or(rest.Save, c.Save)), e.stderr); err != nil {
				return cmp.Or(e.ctx.Err(), err)
			}
		}
		seconds := time.Since(start).Seconds()
		return e.print(map[string]any{"notebooks": rest.Files, "run_s": seconds}, "ran %s in %.1f s\n", strings.Join(rest.Files, ", "), seconds)
	})
}

type notebookExportCommand struct {
	jupyterFlags
	File  string `arg:"" help:"The notebook, which is left as it is."`
	Out   string `placeholder:"FILE" help:"The page to write. Without it, the notebook's name with .html."`
	NoRun bool   `help:"Use the saved outputs, without running the notebook first."`
}

func (c notebookExportCommand) Run(e *env) error {
	out := cmp.Or(c.Out, strings.TrimSuffix(c.File, filepath.Ext(c.File))+".html")
	return c.withSession(e, func(session *jupyter.Session) error {
		if err := session.Export(e.ctx, c.File, out, !c.NoRun, e.stderr); err != nil {
			return err
		}
		return e.print(map[string]string{"out": out}, "%s\n", out)
	})
}

type notebookSetupCommand struct{ jupyterFlags }

func (c notebookSetupCommand) Run(e *env) error {
	return c.withSession(e, func(session *jupyter.Session) error {
		if err := session.SetUp(e.ctx); err != nil {
			return err
		}
		return e.print(map[string]bool{"ready": true}, "notebooks are ready\n")
	})
}
