package main

import (
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/klog/v2"

	"github.com/pilotd/pilotd/pilot/internal/logqueue"
)

// flushPatience is how long an exit waits for standard error to take the last lines.
const flushPatience = 5 * time.Second

// stderr never blocks, so whatever logs goes on when nothing reads the log.
var stderr = logqueue.New(os.Stderr, func(lines int) { slog.Warn("standard error was blocked", "linesLost", lines) })

// logOptions holds the flags of commands that keep a log.
type logOptions struct {
	level slog.Level
	json  bool
}

func (o *logOptions) addFlags(cmd *cobra.Command) {
	cmd.Flags().TextVar(&o.level, "logLevel", slog.LevelInfo, "lowest `level` to log: debug, info, warn or error")
	cmd.Flags().BoolVar(&o.json, "log_as_json", false, "log JSON lines")
}

// logger returns a log on standard error, and sends client-go's and the standard library's there too.
func (o *logOptions) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: o.level}
	log := slog.New(slog.NewTextHandler(stderr, options))
	if o.json {
		log = slog.New(slog.NewJSONHandler(stderr, options))
	}
	klog.SetSlogLogger(log)
	slog.SetDefault(log)
	return log
}
