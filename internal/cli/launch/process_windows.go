package launch

import (
	"context"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/toolgw/toolgw/internal/audit"
)

// supervise runs a command to its end, unless ctx has ended. The console gives Ctrl-C to the command itself,
// so this process only has to outlive it.
func supervise(ctx context.Context, cmd *exec.Cmd, started func()) (audit.Exit, error) {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGTERM)
	if err := context.Cause(ctx); err != nil {
		return audit.Exit{}, err
	}
	if err := cmd.Start(); err != nil {
		return audit.Exit{Status: StatusCannotStart, Error: err.Error()}, nil
	}
	started()
	_ = cmd.Wait() // the exit code says how it ended
	return audit.Exit{Status: cmd.ProcessState.ExitCode()}, nil
}

// Exit ends this process as the command ended.
func Exit(exit audit.Exit) { os.Exit(exit.Status) }

// HideEnvironment does nothing, because only Linux has a way to.
func HideEnvironment() {}

// isOwn is always true, because a user's temporary folder is private on Windows.
func isOwn(os.FileInfo) bool { return true }
