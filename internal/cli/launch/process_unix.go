//go:build unix

package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/toolgw/toolgw/internal/audit"
)

// passedSignals are those that ask a program to end or to do something. The signals of job control and of a
// resized window come from the terminal, which sends them to the command itself.
var passedSignals = []os.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM}

// supervise runs a command to its end, and passes signals on to it. The command stays in this process's
// group, so that a terminal, a pipeline and a shell's job control treat it as they would without toolgw.
// It is not started if ctx has ended.
func supervise(ctx context.Context, cmd *exec.Cmd, started func()) (audit.Exit, error) {
	// They stay caught afterwards, so that one more Ctrl-C does not cost the launch its record.
	signals := make(chan os.Signal, 2*len(passedSignals))
	for _, s := range passedSignals {
		if !signal.Ignored(s) { // as under nohup; the command inherits that
			signal.Notify(signals, s)
		}
	}
	group := startWitness()
	defer group.stop()
	if err := context.Cause(ctx); err != nil {
		return audit.Exit{}, err
	}

	runtime.LockOSThread() // Linux kills the command when the thread that started it ends
	defer runtime.UnlockOSThread()
	prepare(cmd)
	if err := cmd.Start(); err != nil {
		return audit.Exit{Status: StatusCannotStart, Error: err.Error()}, nil
	}
	started()
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	for {
		select {
		case s := <-signals:
			if own, _ := unix.Getpgid(cmd.Process.Pid); !group.got(s) || own != unix.Getpgrp() {
				_ = cmd.Process.Signal(s) // it may just have ended
			}
		case err := <-exited:
			return exitOf(cmd.ProcessState, err), nil
		}
	}
}

func exitOf(state *os.ProcessState, err error) audit.Exit {
	if state == nil {
		return audit.Exit{Status: StatusCannotStart, Error: err.Error()}
	}
	if status, _ := state.Sys().(syscall.WaitStatus); status.Signaled() {
		name := unix.SignalName(status.Signal())
		if name == "" {
			name = status.Signal().String()
		}
		return audit.Exit{Status: 128 + int(status.Signal()), Signal: name}
	}
	return audit.Exit{Status: state.ExitCode()}
}

// Exit ends this process as the command ended. A shell stops its loop only if a program has died of
// Ctrl-C, and not if it has exited with 130.
//
// Go's runtime would ignore some signals, and print its stacks for others. So the process becomes a shell,
// which has no handlers, and kills itself. Process 1 of a container cannot, and exits with the status.
func Exit(exit audit.Exit) {
	if exit.Signal != "" {
		script := fmt.Sprintf("ulimit -c 0; kill -%d $$; exit %d", exit.Status-128, exit.Status)
		_ = syscall.Exec("/bin/sh", []string{"toolgw", "-c", script}, nil) // it returns only if there is no shell
	}
	os.Exit(exit.Status)
}

// isOwn reports whether a file belongs to this process's user.
func isOwn(info os.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}
