package jupyter

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/slmlab/slmlab/kernel/page"
	"github.com/slmlab/slmlab/slm/atomicfile"
)

// Outputs says what a run writes back into its notebook.
type Outputs string

// The choices of [Outputs].
const (
	NoOutputs     Outputs = "none"   // leave the file as it is
	AllOutputs    Outputs = "all"    // as JupyterLab would save them
	StaticOutputs Outputs = "static" // small pictures in place of interactive figures, for committing
)

// Run executes a notebook in its own folder, and writes each cell's time and text to report.
// It stops with an error at the first cell that fails, and then leaves the file as it was.
func (s *Session) Run(ctx context.Context, path string, save Outputs, report io.Writer) error {
	if save != NoOutputs && save != AllOutputs && save != StaticOutputs {
		return fmt.Errorf("cannot save outputs %q: use none, all or static", save)
	}
	before, err := readNotebook(path)
	if err != nil {
		return err
	}
	executed, err := s.execute(ctx, path, save, report)
	if err != nil || save == NoOutputs {
		return err
	}
	if now, err := os.ReadFile(path); err != nil || !bytes.Equal(now, before) {
		return fmt.Errorf("%s changed while it ran, so the outputs were not saved over it: run it again", path)
	}
	contents, err := os.ReadFile(executed)
	if err != nil {
		return err
	}
	return atomicfile.Replace(path, contents)
}

// readNotebook refuses what is plainly no notebook, before a set-up that may take minutes.
func readNotebook(path string) ([]byte, error) {
	contents, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var notebook struct{ Cells []struct{} }
	if err := json.Unmarshal(bytes.TrimPrefix(contents, []byte("\ufeff")), &notebook); err != nil || notebook.Cells == nil {
		return nil, fmt.Errorf("%s is not a Jupyter notebook (%w): give an .ipynb file", path, cmp.Or(err, errors.New("it has no cells")))
	}
	return contents, nil
}

// execute runs a notebook, and returns the path of a copy that has the outputs.
func (s *Session) execute(ctx context.Context, path string, outputs Outputs, report io.Writer) (string, error) {
	source, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := s.prepareKernel(ctx, false); err != nil {
		return "", err
	}
	executed := filepath.Join(s.scratch, "executed.ipynb")
	err = s.drive(ctx, filepath.Dir(source), func(line string) { fmt.Fprintln(report, line) }, "execute", source, executed, string(outputs))
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	return executed, nil
}

// Export writes a notebook as one HTML page that needs no network. With run it executes the notebook first, as
// [Session.Run] does; without, it uses the saved outputs. The notebook itself is never changed.
func (s *Session) Export(ctx context.Context, path, destination string, run bool, report io.Writer) error {
	if _, err := readNotebook(path); err != nil {
		return err
	}
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if other, err := os.Stat(destination); err == nil && os.SameFile(info, other) {
		return fmt.Errorf("the page would overwrite the notebook %s: give it another name", path)
	}
	source, err := filepath.Abs(path)
	if err != nil {
		return err
	}
	folder := filepath.Dir(source)
	if run {
		if source, err = s.execute(ctx, path, AllOutputs, report); err != nil {
			return err
		}
	}
	rendered := filepath.Join(s.scratch, "body.html")
	if err := s.drive(ctx, folder, s.config.Note, "render", source, rendered); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	body, err := os.ReadFile(rendered)
	if err != nil {
		return err
	}
	var html bytes.Buffer
	title := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if err := (page.Page{Title: title, Body: template.HTML(body), Math: true}).Write(&html); err != nil {
		return err
	}
	return atomicfile.Replace(destination, html.Bytes())
}
