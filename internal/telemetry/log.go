// Package telemetry provides a process's logs, health probes, metrics and traces.
package telemetry

import (
	"log/slog"
	"os"

	"golang.org/x/term"
)

// LogConfig holds the log's settings.
type LogConfig struct {
	Level  slog.Level `name:"log-level" env:"LOG_LEVEL" default:"info" help:"Minimum level that is logged: debug, info, warn or error."`
	Format string     `name:"log-format" env:"LOG_FORMAT" enum:"auto,json,text" default:"auto" help:"json, text, or auto for text on a terminal and JSON elsewhere."`
}

// NewLogger returns a logger that writes to standard error. Both formats escape control characters.
func (c LogConfig) NewLogger() *slog.Logger {
	options := &slog.HandlerOptions{Level: c.Level}
	if c.Format == "text" || c.Format == "auto" && term.IsTerminal(int(os.Stderr.Fd())) {
		options.ReplaceAttr = func(_ []string, attr slog.Attr) slog.Attr {
			if attr.Key == slog.TimeKey && attr.Value.Kind() == slog.KindTime {
				attr.Value = slog.StringValue(attr.Value.Time().Format("15:04:05.000"))
			}
			return attr
		}
		return slog.New(slog.NewTextHandler(os.Stderr, options))
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, options))
}
