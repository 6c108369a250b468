//go:build unix

package jupyter

import (
	"os/exec"
	"syscall"
)

// detach keeps the terminal's signals from a program. A second signal would cut Jupyter's shutdown short.
func detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
