//go:build !unix

package probe

import "os/exec"

// cancelWholeGroup keeps the default, which kills only the command: there are no process groups here.
func cancelWholeGroup(*exec.Cmd) {}
