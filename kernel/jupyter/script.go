package jupyter

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/slmlab/slmlab/kernel/internal/workspace"
)

// Script compiles one Go file against the library, wherever the file is and whatever go.mod surrounds it, and returns
// the command that runs it in the working folder. It needs neither Python nor the kernel.
func (s *Session) Script(ctx context.Context, path string, args ...string) (*exec.Cmd, error) {
	source, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	module, err := s.newWorkspace()
	if err != nil {
		return nil, err
	}
	missing, err := workspace.Missing(path, s.library)
	if err != nil {
		return nil, err
	}
	if len(missing) > 0 {
		if err := s.goCommand(ctx, module, nil, append([]string{"get"}, missing...)...); err != nil {
			return nil, fmt.Errorf("fetching what %s imports: %w", path, err)
		}
	}
	// The program takes the file's name, which its usage message and its figures then carry.
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	binary := program(filepath.Join(module, "bin"), name)
	slow := time.AfterFunc(3*time.Second, func() { s.config.Note("Compiling the library; the first time takes a few minutes") })
	defer slow.Stop()
	err = s.goCommand(ctx, filepath.Dir(source), []string{"GOWORK=" + filepath.Join(module, "go.work")},
		"build", "-buildmode=exe", "-o", binary, source)
	if err != nil {
		return nil, fmt.Errorf("compiling %s: %w", path, err)
	}
	script := command(ctx, nil, binary, args...)
	script.Stdin, script.Stdout, script.Stderr = os.Stdin, os.Stdout, os.Stderr
	script.WaitDelay = 0 // A script may take its time to save when it is interrupted.
	interrupt := script.Cancel
	script.Cancel = func() error {
		// A terminal has sent Ctrl-C to the script as well, and a second one would mean "stop without saving".
		if term.IsTerminal(int(os.Stdin.Fd())) && strings.HasPrefix(context.Cause(ctx).Error(), os.Interrupt.String()) {
			return nil
		}
		return interrupt()
	}
	return script, nil
}
