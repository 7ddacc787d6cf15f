//go:build !linux

package lab

import (
	"errors"
	"os/exec"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr                { return nil }
func asInit(*syscall.SysProcAttr)                        {}
func inNewNamespace(string, []string) (*exec.Cmd, error) { return nil, errors.New(namespaceAdvice) }
func (podNetwork) enter(int64, func() error) error       { return errors.ErrUnsupported }
func configureNetwork() error                            { return errors.ErrUnsupported }
