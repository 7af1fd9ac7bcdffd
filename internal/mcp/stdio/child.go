package stdio

import (
	"os"
	"os/exec"
	"runtime"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/config"
)

// graceTime is how long a child gets to exit after its input is closed, and again
// after it is told to terminate.
const graceTime = 2 * time.Second

// child is a process of the operating system, with all that it starts.
type child struct {
	cmd                   *exec.Cmd
	group                 *group
	stdin, stdout, stderr *os.File
	exited                chan struct{}
	// hangUp closes deaf, to say that stdin is broken.
	hangUp func()
	deaf   chan struct{}
}

func startChild(command *config.Command) (*child, error) {
	var reads, writes [3]*os.File
	for i := range reads {
		var err error
		if reads[i], writes[i], err = os.Pipe(); err != nil {
			closeAll(append(reads[:], writes[:]...)...)
			return nil, err
		}
	}
	defer closeAll(reads[0], writes[1], writes[2])
	cmd := exec.Command(command.Args[0], command.Args[1:]...)
	cmd.Env, cmd.Dir = environment(command), command.Dir
	cmd.Stdin, cmd.Stdout, cmd.Stderr = reads[0], writes[1], writes[2]
	c := &child{cmd: cmd, stdin: writes[0], stdout: reads[1], stderr: reads[2], exited: make(chan struct{}), deaf: make(chan struct{})}
	c.hangUp = sync.OnceFunc(func() { close(c.deaf) })

	started := make(chan error)
	go c.run(started)
	if err := <-started; err != nil {
		closeAll(c.stdin, c.stdout, c.stderr)
		return nil, err
	}
	return c, nil
}

// run keeps its thread for the child's whole life: Linux sends the parent-death
// signal when the thread that started a process ends, and Go may end any other.
func (c *child) run(started chan<- error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var err error
	c.group, err = startGroup(c.cmd)
	if started <- err; err == nil {
		_ = c.cmd.Wait() // ProcessState tells
		close(c.exited)
	}
}

// end stops the child as gently as it allows, kills what it leaves behind, and
// returns how it ended. drained waits for the readers of its output.
func (c *child) end(drained func()) string {
	closeAll(c.stdin)
	if !c.exitsWithin(graceTime) {
		c.group.terminate()
		c.exitsWithin(graceTime)
	}
	c.group.kill()
	_ = c.cmd.Process.Kill() // in case it has left the group
	<-c.exited

	// Whatever has left the group may still hold the pipes.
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
