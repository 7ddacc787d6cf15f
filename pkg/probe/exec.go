package probe

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
)

// Exec passes if the command, run without a shell, exits with status 0. If the
// context ends first, the command is killed; on Unix, with its process group.
func Exec(name string, args ...string) Check {
	return func(ctx context.Context) error {
		var output head
		cmd := exec.CommandContext(ctx, name, args...)
		cmd.Stdout, cmd.Stderr = &output, &output
		// A child that outlives the command may hold the output open.
		cmd.WaitDelay = grace / 2
		cancelWholeGroup(cmd)
		err := cmd.Run()
		if err == nil || errors.Is(err, exec.ErrWaitDelay) {
			return nil
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return fmt.Errorf("command %q: %w%s", name, err, quoted(output))
	}
}

// head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	*h = append(*h, p[:min(len(p), maxQuoted-len(*h))]...)
	return len(p), nil
}
