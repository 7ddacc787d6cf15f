package embeddedetcd

import (
	"context"
	"log/slog"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// newLogger sends etcd's errors to log. Once open has ended it drops all but
// the fatal ones, since etcd reports each listener that it closes as a failure.
func newLogger(open context.Context, log *slog.Logger) *zap.Logger {
	wanted := zap.LevelEnablerFunc(func(level zapcore.Level) bool {
		return level > zap.ErrorLevel || level == zap.ErrorLevel && open.Err() == nil
	})
	lines := slog.NewLogLogger(log.With("component", "etcd").Handler(), slog.LevelError).Writer()
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "message"}), zapcore.AddSync(lines), wanted))
}
