//go:build unix

package launch

import (
	"io"
	"os"
	"os/exec"
	"syscall"
)

// witness tells a signal that was sent to the whole process group, as Ctrl-C is, from one that was sent to
// this process alone. The command has got the first kind already, and many programs take a second Ctrl-C
// as the order to stop without cleaning up.
//
// Go does not say who sent a signal. So an idle cat runs in the group, and dies of whatever the group gets.
type witness struct {
	// cat is nil on a machine that has none. Every signal is then passed on.
	cat  *exec.Cmd
	to   io.WriteCloser
	from io.Reader
	// seen has the signals of which a cat has died, until they are asked about. They need not come in order.
	seen map[os.Signal]bool
}

func startWitness() *witness {
	w := &witness{seen: map[os.Signal]bool{}}
	w.start()
	return w
}

func (w *witness) start() {
	cat := exec.Command("/bin/sh", "-c", "ulimit -c 0; exec cat") //nolint:noctx // it ends with its input
	cat.Env, cat.Dir = []string{"PATH=" + os.Getenv("PATH")}, "/"
	to, toErr := cat.StdinPipe()
	from, fromErr := cat.StdoutPipe()
	if toErr == nil && fromErr == nil && cat.Start() == nil {
		w.cat, w.to, w.from = cat, to, from
	}
}

// got reports whether the group has got a signal that this process has just received.
func (w *witness) got(s os.Signal) bool {
	if w.cat != nil && !w.echoes() {
		cat := w.cat
		w.stop()
		w.start()
		if status, _ := cat.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
			w.seen[status.Signal()] = true
		}
	}
	got := w.seen[s]
	delete(w.seen, s)
	return got
}

// echoes reports whether the cat lives. The system signals all members of a group in one step, so a cat
// that answers after this process was signalled was not among them.
func (w *witness) echoes() bool {
	echo := []byte{'\n'}
	_, _ = w.to.Write(echo) // if that fails, so does the read
	_, err := w.from.Read(echo)
	return err == nil
}

func (w *witness) stop() {
	if w.cat != nil {
		_ = w.cat.Process.Kill() // it may be dead already
		_ = w.cat.Wait()         // got reads how it ended
		w.cat = nil
	}
}
