package embedded

import (
	"bytes"
	"context"
	"io"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// newLogger sends etcd's errors to log. Once open has ended it drops all but
// the fatal ones, since etcd reports each listener that it closes as a failure.
func newLogger(open context.Context, log *slog.Logger, crash *crash) *zap.Logger {
	wanted := zap.LevelEnablerFunc(func(level zapcore.Level) bool {
		return level > zap.ErrorLevel || level == zap.ErrorLevel && open.Err() == nil
	})
	lines := slog.NewLogLogger(log.With("component", "etcd").Handler(), slog.LevelError).Writer()
	core := zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}), zapcore.AddSync(withoutFalseAlarms{lines}), wanted)
	return zap.New(core, zap.WithFatalHook(crash), zap.WithPanicHook(crash))
}

// withoutFalseAlarms drops the error of a new member that looks at its storage
// before the first commit. etcd looks again a few seconds later.
type withoutFalseAlarms struct{ io.Writer }

func (w withoutFalseAlarms) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("cannot detect storage schema version: missing term information")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
