package redistest

import (
	"os"
	"os/exec"
	"runtime"
)

// process is one run of redis-server.
type process struct {
	cmd    *exec.Cmd
	exited chan struct{}
}

// startProcess preloads library, unless that is "".
func startProcess(args []string, library, logFile string) (*process, error) {
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer func() { _ = log.Close() }()
	p := &process{cmd: exec.Command(program(), args...), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	if library != "" {
		p.cmd.Env = append(os.Environ(), "LD_PRELOAD="+library)
	}
	dieWithParent(p.cmd)

	started := make(chan error)
	go func() {
		// Linux sends Pdeathsig when the thread that started the child exits, so this
		// goroutine keeps its thread until the child has ended.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			_ = p.cmd.Wait() // always an error: it is killed
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // fails only when it has ended
	<-p.exited
}
