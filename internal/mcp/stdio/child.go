package stdio

import (
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/toolgw/toolgw/internal/config"
)

// graceTime is how long a child gets to exit after its input is closed, and again
// after it is told to terminate.
const graceTime = 2 * time.Second

// child is a process of the operating system, together with the processes that it starts.
type child struct {
	cmd                   *exec.Cmd
	group                 *group
	stdin, stdout, stderr *os.File
	exited                chan struct{}
}

func startChild(command *config.Command) (*child, error) {
	var reads, writes [3]*os.File
	for i := range reads {
		var err error
		reads[i], writes[i], err = os.Pipe()
		if err != nil {
			closeAll(append(reads[:], writes[:]...)...)
			return nil, err
		}
	}
	defer closeAll(reads[0], writes[1], writes[2])
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Env, cmd.Dir = environment(command), command.Dir
	cmd.Stdin, cmd.Stdout, cmd.Stderr = reads[0], writes[1], writes[2]
	c := &child{cmd: cmd, stdin: writes[0], stdout: reads[1], stderr: reads[2], exited: make(chan struct{})}

	started := make(chan error)
	go c.run(started)
	if err := <-started; err != nil {
		closeAll(c.stdin, c.stdout, c.stderr)
		return nil, err
	}
	return c, nil
}

// run starts the child and waits for it. It locks its thread for all that time, because Linux
// sends the parent-death signal when the thread that started a process ends, and Go may end a
// thread that is not locked.
func (c *child) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	c.group, err = startGroup(c.cmd)
	started <- err
	if err != nil {
		return
	}
	_ = c.cmd.Wait() // end reports the exit status
	close(c.exited)
}

// end stops the child: it closes its stdin, then tells it to terminate, and then kills its whole
// group. It returns the child's exit status. drained must wait for the readers of its output.
func (c *child) end(drained func()) string {
	closeAll(c.stdin)
	if !c.exitsWithin(graceTime) {
		c.group.terminate()
		c.exitsWithin(graceTime)
	}
	c.group.kill()
	_ = c.cmd.Process.Kill() // in case it has left the group
	<-c.exited

	// A descendant that has left the group may keep the pipes open, so the wait is bounded.
	cut := time.AfterFunc(graceTime, func() { closeAll(c.stdout, c.stderr) })
	defer cut.Stop()
	drained()
	closeAll(c.stdout, c.stderr)
	return c.cmd.ProcessState.String()
}

func (c *child) exitsWithin(d time.Duration) bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(d):
		return false
	}
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // a pipe has nothing to flush
	}
}
