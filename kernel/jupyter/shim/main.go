// Shim stands in for gonb and for the tools that gonb finds on its PATH, under their names. It changes what
// gonb has no setting for, and hands the rest to the real tool.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/slmlab/slmlab/kernel/internal/workspace"
)

func main() {
	name := strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe")
	err := stand(name, os.Getenv(workspace.ToolVariable+strings.ToUpper(name)), os.Args[1:])
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", name, err)
		os.Exit(1)
	}
}

func stand(name, tool string, args []string) error {
	switch name {
	case "gonb":
		return supervise(command(tool, args))
	case "go":
		// gonb runs `go get` before each cell, which takes longer than the cell and wants the network.
		if slices.Equal(args, []string{"get"}) || slices.Equal(args, []string{"get", "-t"}) {
			missing, err := missingImports()
			if len(missing) == 0 {
				return err
			}
			args = append([]string{"get"}, missing...)
		}
		// Collecting garbage would be a sixth of the work of building a cell.
		if err := os.Setenv("GOGC", "800"); err != nil {
			return err
		}
	case "goimports":
		// It looks names up in every module of the graph, and would wait for the network to do so.
		if err := os.Setenv("GOPROXY", "off"); err != nil {
			return err
		}
	case "gopls":
		// gonb starts it in a process group of its own, where it would outlive a kernel that is killed.
		if slices.Contains(args, "-listen") {
			if err := endWithParent(os.Getenv(workspace.ToolVariable + "GONB")); err != nil {
				return err
			}
			args = append([]string{"-listen.timeout=30s"}, args...)
		}
	}
	// Becoming the tool lets gonb's signals reach it. Windows cannot, and runs it as a child.
	_ = syscall.Exec(tool, append([]string{tool}, args...), os.Environ())
	return command(tool, args).Run()
}

func missingImports() ([]string, error) {
	files, err := filepath.Glob("main*.go")
	if err != nil || len(files) == 0 {
		return nil, err
	}
	return workspace.Missing(files[0], ".", os.Getenv(workspace.LibraryVariable))
}

func command(tool string, args []string) *exec.Cmd {
	cmd := exec.Command(tool, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd
}

// supervise runs the kernel, and asks it to stop when Jupyter is gone, which gonb would not notice.
func supervise(kernel *exec.Cmd) error {
	parent := os.Getppid()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	if err := kernel.Start(); err != nil {
		return err
	}
	go func() {
		for os.Getppid() == parent {
			select {
			case <-signals: // Jupyter signals the whole process group, so the kernel has it too.
			case <-time.After(500 * time.Millisecond):
			}
		}
		_ = kernel.Process.Signal(syscall.SIGTERM) // It fails only if the kernel has ended.
	}()
	return kernel.Wait()
}
