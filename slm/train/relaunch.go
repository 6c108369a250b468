package main

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/slmlab/slmlab/slm/internal/device"
)

// relaunched is set in the environment of the SIMD build, so that it never builds again.
const relaunched = "SLMLAB_RELAUNCHED"

// relaunchIfSlow turns this process into the SIMD build of itself, which a plain
// `go run` does not make. If it cannot, it says why and returns.
func relaunchIfSlow() {
	args := os.Args[1:]
	if device.SIMD || os.Getenv(relaunched) != "" || slices.Contains(args, "--help") || slices.Contains(args, "-h") {
		return
	}
	if wantsCPU := slices.Contains(args, "cpu") || slices.Contains(args, "--device=cpu"); !wantsCPU && device.FindGPU() == nil {
		if _, err := device.FindPlugin(); err == nil {
			return
		}
	}
	program, err := buildSIMD()
	if err == nil {
		err = become(program)
	}
	fmt.Fprintf(os.Stderr, "cannot switch to the SIMD build (%v); for full speed run GOEXPERIMENT=simd go run ./slm/train\n", err)
}

// buildSIMD builds this package into the user's cache, where Go finds it up to date the next time.
func buildSIMD() (program string, err error) {
	_, file, _, _ := runtime.Caller(0)
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	source := filepath.Dir(file)
	program = filepath.Join(cache, "slmlab", "simd", fmt.Sprintf("train-%.6x.exe", sha256.Sum256([]byte(source))))
	fmt.Fprintln(os.Stderr, "switching to the SIMD build, which is 10 to 16 times faster on a CPU; the first build takes a minute or two")
	build := exec.Command("go", "build", "-o", program, ".")
	build.Dir, build.Env = source, append(os.Environ(), "GOEXPERIMENT=simd")
	if output, err := build.CombinedOutput(); err != nil {
		first, _, _ := strings.Cut(string(output), "\n")
		return "", fmt.Errorf("%w %s", err, first)
	}
	return program, nil
}

// become replaces this process with a program, and returns only if that cannot start.
func become(program string) error {
	environment := append(os.Environ(), relaunched+"=1")
	if runtime.GOOS != "windows" {
		return syscall.Exec(program, append([]string{program}, os.Args[1:]...), environment)
	}
	child := exec.Command(program, os.Args[1:]...)
	child.Env, child.Stdin, child.Stdout, child.Stderr = environment, os.Stdin, os.Stdout, os.Stderr
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // the console sends it to the child as well
	err := child.Run()
	if _, ran := errors.AsType[*exec.ExitError](err); err == nil || ran {
		os.Exit(child.ProcessState.ExitCode())
	}
	return err
}
