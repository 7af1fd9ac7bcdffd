// Package daemon runs the servers that tests start, on ports of their own.
package daemon

import (
	"os"
	"os/exec"
	"runtime"
)

// Process is one run of a server.
type Process struct {
	Cmd *exec.Cmd
	// Exited is closed once it has ended.
	Exited chan struct{}
}

// Start runs cmd with its output in logFile.
func Start(cmd *exec.Cmd, logFile string) (*Process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &Process{Cmd: cmd, Exited: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = log, log
	dieWithParent(cmd)

	started := make(chan error)
	go func() {
		// Linux sends Pdeathsig when the thread that started the child exits, so this
		// goroutine keeps its thread until the child has ended.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.Exited)
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // always an error: it is killed
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// End sends the process a signal that ends it, and waits until it is gone.
func (p *Process) End(signal os.Signal) {
	_ = p.Cmd.Process.Signal(signal) // fails only when it has ended
	<-p.Exited
}
