//go:build !linux

package agent

import "syscall"

// childAttributes keep a terminal's interrupt from Envoy, which must drain first.
func childAttributes() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setpgid: true} }
