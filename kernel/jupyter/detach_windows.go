package jupyter

import (
	"os/exec"
	"syscall"
)

// detach keeps the console's Ctrl-C from a program. A second signal would cut Jupyter's shutdown short.
func detach(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}
