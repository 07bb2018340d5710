package proctest

import (
	"os/exec"
	"syscall"
)

// dieWithParent covers the ends of a test that run no cleanup: a timeout or a kill.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
