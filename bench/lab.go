package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
)

// The proxy under test has one core to itself. The load, the upstream and the databases share the other.
const (
	proxyCore = "0"
	otherCore = "1"
	startTime = 30 * time.Second
)

// lab holds the processes and files of one part of the run, all on loopback.
type lab struct {
	settings
	ctx      context.Context
	dir      string
	started  []*server
	upstream *server
	token    string
	// loads counts the runs of wrk, so that no two send the same write.
	loads atomic.Int64
}

// server is a process that listens.
type server struct {
	name    string
	address string
	cmd     *exec.Cmd
	exited  chan struct{}
	// admin is set for toolgw, redis if that is its store, and postgres if that has its history.
	admin           string
	redis, postgres *server
	// folder is set for PostgreSQL, and is removed when that stops.
	folder string
}

// newLab starts the upstream. The lab must be closed even after an error.
func newLab(ctx context.Context, s settings) (l *lab, err error) {
	l = &lab{settings: s, ctx: ctx}
	if err := errors.Join(need("taskset"), need("wrk")); err != nil {
		return l, err
	}
	l.toolgw, err = filepath.Abs(s.toolgw)
	if err != nil {
		return l, err
	}
	// The folder is beside the binary. The system's temporary folder may be in memory, where an fsync
	// costs nothing, and that would flatter the embedded store.
	l.dir, err = os.MkdirTemp(filepath.Dir(l.toolgw), "bench")
	if err != nil {
		return l, err
	}
	if err := errors.Join(l.makeToken(), l.write("load.lua", loadScript)); err != nil {
		return l, err
	}
	l.upstream, err = l.startUpstream()
	return l, err
}

func need(program string) error {
	if _, err := exec.LookPath(program); err != nil {
		return fmt.Errorf("%s is not on the PATH; docs/performance.md lists what is needed", program)
	}
	return nil
}

func (l *lab) close() {
	for _, s := range l.started {
		s.stop()
	}
	if l.dir != "" {
		_ = os.RemoveAll(l.dir)
	}
}

func (l *lab) write(name, text string) error {
	return os.WriteFile(filepath.Join(l.dir, name), []byte(text), 0o600)
}

func freeAddress() string {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	defer socket.Close()
	return socket.Addr().String()
}

// start writes a config file, runs a command on a core, and waits until it listens.
func (l *lab) start(name, core, address, configFile, config string, command ...string) (*server, error) {
	if err := errors.Join(need(command[0]), l.write(configFile, config)); err != nil {
		return nil, err
	}
	return l.run(&server{name: name, address: address, cmd: onCore(core, l.dir, command...)}, configFile+".out")
}

func onCore(core, dir string, command ...string) *exec.Cmd {
	cmd := exec.Command("taskset", append([]string{"-c", core}, command...)...)
	cmd.Dir = dir
	return cmd
}

// run starts a server's command, with its output in a file, and waits until it listens.
func (l *lab) run(s *server, logName string) (*server, error) {
	logFile := filepath.Join(l.dir, logName)
	log, err := os.Create(logFile)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	s.exited, s.cmd.Stdout, s.cmd.Stderr = make(chan struct{}), log, log
	s.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	l.started = append(l.started, s)
	go func() { _ = s.cmd.Wait(); close(s.exited) }()

	for deadline := time.Now().Add(startTime); time.Now().Before(deadline); {
		if conn, err := net.Dial("tcp", s.address); err == nil {
			return s, conn.Close()
		}
		select {
		case <-s.exited:
			deadline = time.Time{}
		case <-time.After(20 * time.Millisecond):
		}
	}
	output, _ := os.ReadFile(logFile) // it only adds detail to the error
	return nil, fmt.Errorf("%s did not start:\n%s", s.name, output)
}

// pin moves the process, with all its threads, to a list of cores.
func (s *server) pin(cores string) error {
	return exec.Command("taskset", "-a", "-p", "-c", cores, strconv.Itoa(s.cmd.Process.Pid)).Run()
}

// stop ends the process, and the servers that hold its data.
func (s *server) stop() {
	signal := syscall.SIGKILL
	if s.folder != "" {
		signal = syscall.SIGQUIT // which ends PostgreSQL's child processes too
		defer os.RemoveAll(s.folder)
	}
	_ = s.cmd.Process.Signal(signal) // fails only if it has ended
	<-s.exited
	for _, own := range []*server{s.redis, s.postgres} {
		if own != nil {
			own.stop()
		}
	}
}

// peakMegabytes returns the most memory that the process has had resident.
func (s *server) peakMegabytes() (float64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	kibibytes, err := numberAfter(string(status), "VmHWM:")
	return kibibytes * 1024 / 1e6, err
}

func numberAfter(text, label string) (float64, error) {
	_, rest, _ := strings.Cut(text, label)
	if fields := strings.Fields(rest); len(fields) > 0 {
		return strconv.ParseFloat(fields[0], 64)
	}
	return 0, fmt.Errorf("no %s in %q", label, text)
}
