//go:build !linux

package lab

import (
	"errors"
	"syscall"
)

func dieWithParent() *syscall.SysProcAttr  { return nil }
func inNewNamespace() *syscall.SysProcAttr { return nil }
func configureNetwork() error              { return errors.ErrUnsupported }
