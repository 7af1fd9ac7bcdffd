package test

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolgw/toolgw/test/rig"
)

func openTerminal(t *testing.T) (keyboard, terminal *os.File) {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Skip("this machine has no pseudo-terminals:", err)
	}
	rig.Equal(t, "unlocking", unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0), nil)
	number, _ := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN) // if this fails, so does the opening
	if terminal, err = os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = keyboard.Close(), terminal.Close() })
	return keyboard, terminal
}

func TestRunGivesItsCommandTheTerminal(t *testing.T) {
	t.Parallel()
	keyboard, terminal := openTerminal(t)
	j := newWorkstation(t).prepare("run", "sh", "-c", `test -t 0 && echo terminal; read name; echo "hello $name"; exec cat`)
	j.cmd.Stdin, j.cmd.SysProcAttr = terminal, &syscall.SysProcAttr{Setsid: true, Setctty: true}
	j.start().await("stdout", "terminal")
	_, _ = io.WriteString(keyboard, "ann\n")
	j.await("stdout", "hello ann")
	_, _ = io.WriteString(keyboard, "\x03")
	j.wantEnd("signal: interrupt").wantSaid("to see this run")
	rig.Equal(t, "stdout", j.read("stdout"), "terminal\nhello ann\n")
}

func TestCommandDiesWithAKilledRun(t *testing.T) {
	t.Parallel()
	ledger := newStdioLedger(t)
	j := newWorkstation(t).start(append([]string{"run"}, ledger.command("stdio-worker")...)...)
	ledger.await(t, "worker")
	rig.Equal(t, "killing toolgw alone", j.cmd.Process.Kill(), nil)
	ledger.awaitNoProcess(t)
}
