package main

import (
	"cmp"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/mattn/go-colorable"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/logqueue"
)

// addLogFlags adds the flags that startLog reads.
func addLogFlags(cmd *cobra.Command) {
	cmd.Flags().String("log-format", "", "the log's `format`: text (the default) or json [TOOLGW_LOG_FORMAT]")
	cmd.Flags().String("log-level", "", "the lowest `level` to log: debug, info (the default), warn or error [TOOLGW_LOG_LEVEL]")
}

// startLog opens the process log for a command that runs a gateway. The caller flushes it at its end.
func startLog(cmd *cobra.Command) (*logqueue.Queue, error) {
	direct, err := newLog(cmd)
	if err != nil {
		return nil, err
	}
	queue := logqueue.For(direct)
	log.SetFlags(0)
	log.SetOutput(libraryLog{queue.Logger()})
	// Catch SIGPIPE, or Go would exit when the reader of stdout or stderr leaves, even with a write
	// in flight. signal.Ignore would do too, but child processes would inherit it.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return queue, nil
}

// newLog returns a log that writes straight to stderr.
func newLog(cmd *cobra.Command) (*slog.Logger, error) {
	format, _ := cmd.Flags().GetString("log-format") // empty for a command without the flags
	level, _ := cmd.Flags().GetString("log-level")
	to := cmd.ErrOrStderr()
	style := logStyle{
		format: cmp.Or(format, os.Getenv("TOOLGW_LOG_FORMAT")), level: cmp.Or(level, os.Getenv("TOOLGW_LOG_LEVEL")),
		terminal: isTerminal(to), color: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb",
	}
	if file, ok := to.(*os.File); ok && style.terminal {
		to = colorable.NewColorable(file) // for Windows
	}
	return style.open(to)
}

// libraryLog passes what libraries print through package log on to the process log. It cuts each
// line at its first quote, because net/http quotes unexpected bytes from a tool, and those may hold
// a secret.
type libraryLog struct{ to *slog.Logger }

func (l libraryLog) Write(line []byte) (int, error) {
	message, _, _ := strings.Cut(string(line), `"`)
	l.to.Warn(strings.TrimSpace(message))
	return len(line), nil
}

type logStyle struct {
	format, level   string
	terminal, color bool
}

func (s logStyle) open(to io.Writer) (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(cmp.Or(s.level, "info"))) != nil {
		return nil, fmt.Errorf("--log-level (or TOOLGW_LOG_LEVEL) must be debug, info, warn or error, not %q", s.level)
	}
	options := &slog.HandlerOptions{Level: level}
	if s.terminal {
		to = terminalLog{to: to, color: s.color}
	}
	switch s.format {
	case "", "text":
		return slog.New(slog.NewTextHandler(to, options)), nil
	case "json":
		return slog.New(slog.NewJSONHandler(to, options)), nil
	default:
		return nil, fmt.Errorf("--log-format (or TOOLGW_LOG_FORMAT) must be text or json, not %q", s.format)
	}
}

const faint = "2"

var levelColors = map[string]string{"DEBUG": faint, "INFO": "32", "WARN": "33", "ERROR": "1;31"}

// terminalLog makes the lines of a slog handler easier to read on a terminal. It relies on slog
// writing each line with one Write. It escapes all control characters in a line, so the only escape
// sequences that reach the terminal are its own colours.
type terminalLog struct {
	to    io.Writer
	color bool
}

func (l terminalLog) Write(line []byte) (int, error) {
	_, err := fmt.Fprintln(l.to, l.restyle(strings.TrimSuffix(string(line), "\n")))
	return len(line), err
}

func (l terminalLog) restyle(line string) string {
	stamp, rest, _ := strings.Cut(strings.TrimPrefix(line, "time="), " level=")
	level, rest, _ := strings.Cut(rest, " msg=")
	when, err := time.Parse(time.RFC3339, stamp)
	if err != nil { // it is JSON
		return printable(line)
	}
	message, _, _ := strings.Cut(rest, " ")
	attributes := rest[len(message):]
	if quoted, err := strconv.QuotedPrefix(rest); err == nil && rest[0] == '"' {
		message, _ = strconv.Unquote(quoted) // QuotedPrefix has checked it
		attributes = rest[len(quoted):]
	}
	return l.paint(faint, when.Format(time.TimeOnly)) + " " + l.paint(levelColors[level], fmt.Sprintf("%-5s", level)) + " " +
		printable(message+attributes)
}

func (l terminalLog) paint(color, text string) string {
	if !l.color {
		return text
	}
	return "\x1b[" + color + "m" + text + "\x1b[0m"
}
