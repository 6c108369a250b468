package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// endWithParent has this process, and the program that it becomes, killed when its parent ends. That must be the given program.
func endWithParent(program string) error {
	runtime.LockOSThread() // the request belongs to the thread
	if err := unix.Prctl(unix.PR_SET_PDEATHSIG, uintptr(unix.SIGKILL), 0, 0, 0); err != nil {
		return err
	}
	want, err := os.Stat(program)
	if err != nil {
		return err
	}
	if parent, err := os.Stat(fmt.Sprintf("/proc/%d/exe", os.Getppid())); err != nil || !os.SameFile(parent, want) {
		return errors.New("the kernel has ended already")
	}
	return nil
}
