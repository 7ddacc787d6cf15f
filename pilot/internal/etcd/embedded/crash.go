package embedded

import (
	"context"
	"fmt"
	"slices"

	"go.uber.org/zap/zapcore"
)

// crash keeps etcd's fatal errors, such as a full disk or a damaged database, from ending the process.
// etcd exits or panics through its logger, so the logger's hook is the place to stop it.
type crash struct {
	happened context.Context
	report   context.CancelCauseFunc
}

func newCrash() *crash {
	c := &crash{}
	c.happened, c.report = context.WithCancelCause(context.Background())
	return c
}

// OnWrite implements zapcore.CheckWriteHook. It never returns, since etcd's code is not written to go on.
func (c *crash) OnWrite(entry *zapcore.CheckedEntry, fields []zapcore.Field) {
	message := entry.Message
	if i := slices.IndexFunc(fields, func(field zapcore.Field) bool { return field.Type == zapcore.ErrorType }); i >= 0 {
		message += fmt.Sprint(": ", fields[i].Interface)
	}
	c.fail(message)
	select {}
}

func (c *crash) fail(message string) {
	c.report(fmt.Errorf("the embedded etcd has failed, and stays down until pilotd restarts: %s", message))
}

// cause is nil unless etcd has crashed.
func (c *crash) cause() error { return context.Cause(c.happened) }

// guard runs work, and reports whether it ended before any crash. If not, it may never end.
func (c *crash) guard(work func()) bool {
	done := make(chan struct{})
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				c.fail(fmt.Sprint(cause))
			}
		}()
		work()
		close(done)
	}()
	select {
	case <-done:
		return true
	case <-c.happened.Done():
		return false
	}
}
