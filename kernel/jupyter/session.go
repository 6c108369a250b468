// Package jupyter sets up the Go kernel and Jupyter, and opens, runs and exports notebooks with them.
//
// What it installs stays in one folder. The kernelspec exists only for a session and only its own Jupyter sees it,
// so the user's kernels are left alone.
package jupyter

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// HomeVariable names the environment variable that moves the folder of installed things.
const HomeVariable = "SLMLAB_NOTEBOOK_HOME"

// Config says what a session is made of.
type Config struct {
	// Source is the library's module, for use when the working folder is not inside a clone of it.
	Source fs.FS
	// Python is an interpreter that has the user's own JupyterLab. Without one, a private environment is made.
	Python string
	// CUDA links the GPU's backend into cells and scripts, which then build more slowly.
	CUDA bool
	// Note, if set, hears of each slow step of the set-up.
	Note func(message string)
}

// A Session is a library, a toolchain and a scratch folder. Each of its methods sets up what it needs, once for
// each machine.
type Session struct {
	config  Config
	home    string   // what is kept between sessions
	scratch string   // what is not
	library string   // the module that cells import
	goRoot  string   // the pinned toolchain
	goFlags []string // the user's own, less those that we set
	tags    []string
	version string // of Go, as GOTOOLCHAIN spells it
}

// Open finds the library and the toolchain. Close the session afterwards.
func Open(ctx context.Context, config Config) (*Session, error) {
	if config.Note == nil {
		config.Note = func(string) {}
	}
	s := &Session{config: config}
	if !config.CUDA {
		s.tags = append(s.tags, "cpuonly")
	}
	var err error
	if s.home, err = homeFolder(); err != nil {
		return nil, err
	}
	if s.library, err = s.findLibrary(ctx); err != nil {
		return nil, fmt.Errorf("unpacking the library: %w", err)
	}
	if err := s.findToolchain(ctx); err != nil {
		return nil, err
	}
	if s.scratch, err = os.MkdirTemp("", "slmlab-"); err != nil {
		return nil, err
	}
	return s, nil
}

// Close removes the session's scratch folder.
func (s *Session) Close() error { return os.RemoveAll(s.scratch) }

func homeFolder() (string, error) {
	home := os.Getenv(HomeVariable)
	if home == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("%w: set %s to a folder for Jupyter and the Go kernel", err, HomeVariable)
		}
		home = filepath.Join(cache, "slmlab", "notebook")
	}
	if err := os.MkdirAll(home, 0o755); err != nil {
		return "", fmt.Errorf("%w: set %s to a folder for Jupyter and the Go kernel", err, HomeVariable)
	}
	return filepath.Abs(home)
}

// install runs a step of the set-up unless an earlier session finished it, in a folder of home that it has to
// itself. It returns that folder.
func (s *Session) install(ctx context.Context, name, note string, step func(folder string) error) (string, error) {
	folder := filepath.Join(s.home, name)
	finished := filepath.Join(folder, ".finished")
	if _, err := os.Stat(finished); err == nil {
		return folder, nil
	}
	lock := flock.New(folder + ".lock")
	if _, err := lock.TryLockContext(ctx, 200*time.Millisecond); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(finished); err == nil {
		return folder, nil // Another session did it while this one waited.
	}
	if note != "" {
		s.config.Note(note)
	}
	if err := os.RemoveAll(folder); err != nil {
		return "", err
	}
	if err := os.Mkdir(folder, 0o755); err != nil {
		return "", err
	}
	if err := step(folder); err != nil {
		return "", err
	}
	return folder, os.WriteFile(finished, nil, 0o644)
}

// command prepares a program that is interrupted when ctx ends, and killed if it has not stopped a while later.
func command(ctx context.Context, environment []string, program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append(os.Environ(), environment...)
	cmd.WaitDelay = 20 * time.Second
	if runtime.GOOS != "windows" {
		cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	}
	return cmd
}

// quietly runs a command, and shows what it printed only if it fails.
func quietly(ctx context.Context, cmd *exec.Cmd) error {
	var output strings.Builder
	cmd.Stdout, cmd.Stderr = cmp.Or[io.Writer](cmd.Stdout, &output), &output
	if err := cmd.Run(); err != nil {
		return cmp.Or(ctx.Err(), fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), cmd.Args[1], err, lastLines(output.String())))
	}
	return nil
}

func lastLines(text string) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	return strings.Join(lines[max(0, len(lines)-25):], "\n")
}

// program returns the path of an executable in a folder.
func program(folder, name string) string {
	if runtime.GOOS == "windows" {
		name += ".exe"
	}
	return filepath.Join(folder, name)
}
