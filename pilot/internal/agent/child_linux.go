package agent

import "syscall"

// childAttributes keep a terminal's interrupt from Envoy, which must drain first, and end Envoy if the agent is killed.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
