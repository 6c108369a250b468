package jupyter

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/slmlab/slmlab/kernel/internal/workspace"
	"github.com/slmlab/slmlab/slm/atomicfile"
)

// cellTag keeps plotly.js out of cells; see package kernel.
const cellTag = "cell"

// prepareKernel installs the kernel's tools, warms the build cache and writes the kernelspec into the scratch folder.
// Only a person at a keyboard needs completion, and its server takes minutes to build.
func (s *Session) prepareKernel(ctx context.Context, completion bool) error {
	tools := map[string]string{"go": s.goProgram()}
	var err error
	if tools["gonb"], err = s.installKernel(ctx); err != nil {
		return err
	}
	if tools["goimports"], err = s.installTool(ctx, goimports); err != nil {
		return err
	}
	if completion {
		if tools["gopls"], err = s.installTool(ctx, gopls); err != nil {
			return err
		}
	}
	shims, err := os.MkdirTemp(s.scratch, "bin-")
	if err != nil {
		return err
	}
	if err := s.warm(ctx, shims); err != nil {
		return err
	}
	environment := append(s.goEnvironment(cellTag),
		"PATH="+shims+string(os.PathListSeparator)+os.Getenv("PATH"), workspace.LibraryVariable+"="+s.library)
	for name, path := range tools {
		if err := os.Link(program(shims, "shim"), program(shims, name)); err != nil {
			return err
		}
		environment = append(environment, workspace.ToolVariable+strings.ToUpper(name)+"="+path)
	}
	return s.writeKernelspec(program(shims, "gonb"), environment)
}

// warm compiles everything that a cell may import, exactly as a cell would, and builds the shim into a folder.
// It runs in each session because Go drops from its cache what has gone unused for five days.
func (s *Session) warm(ctx context.Context, folder string) error {
	slow := time.AfterFunc(3*time.Second, func() {
		s.config.Note("Compiling the library, so that cells start at once; the first time takes a few minutes")
	})
	defer slow.Stop()
	module, err := s.newWorkspace()
	if err != nil {
		return err
	}
	args := []string{"build", "flag", "github.com/janpfeifer/must"}
	for _, name := range []string{"kernel", "layers", "datasets", "slm"} {
		args = append(args, modulePath+"/"+name)
	}
	// With -o, go would build only the main packages.
	if err := s.goCommand(ctx, module, s.goEnvironment(cellTag), args...); err != nil {
		return err
	}
	return s.goCommand(ctx, module, s.goEnvironment(cellTag), "build", "-o", folder, modulePath+"/kernel/jupyter/shim")
}

func (s *Session) writeKernelspec(gonb string, environment []string) error {
	if strings.Contains(s.library, ",") {
		return fmt.Errorf("gonb cannot use the library in %q: move it to a path without a comma", s.library)
	}
	variables := map[string]string{}
	for _, entry := range environment {
		name, value, _ := strings.Cut(entry, "=")
		variables[name] = strings.ReplaceAll(value, "$", "$$") // Jupyter expands $NAME.
	}
	spec, err := json.MarshalIndent(map[string]any{
		"display_name": "Go (slmlab)", "language": "go", "interrupt_mode": "message", "env": variables,
		// Raw errors are text, which a headless run and a code host can show.
		"argv": []string{gonb, "--kernel", "{connection_file}", "--go_work=" + s.library, "--raw_error"},
	}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.Replace(filepath.Join(s.scratch, "kernels", "slmlab", "kernel.json"), spec)
}
