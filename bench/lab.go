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
	"time"
)

// The proxy under test has one core to itself. The load, the upstream and Redis share the other.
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
	// admin is set for toolgw, and redis if that is its store.
	admin string
	redis *server
}

// newLab starts the upstream. The lab must be closed even after an error.
func newLab(ctx context.Context, s settings) (l *lab, err error) {
	l = &lab{settings: s, ctx: ctx}
	for _, program := range []string{"taskset", "wrk", "nginx", "redis-server", "caddy", "traefik"} {
		if _, err := exec.LookPath(program); err != nil {
			return l, fmt.Errorf("%s is not on the PATH; docs/performance.md lists what is needed", program)
		}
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
	logFile := filepath.Join(l.dir, configFile+".out")
	log, err := os.Create(logFile)
	if err := errors.Join(err, l.write(configFile, config)); err != nil {
		return nil, err
	}
	defer log.Close()
	s := &server{name: name, address: address, exited: make(chan struct{})}
	s.cmd = exec.Command("taskset", append([]string{"-c", core}, command...)...)
	s.cmd.Dir, s.cmd.Stdout, s.cmd.Stderr = l.dir, log, log
	s.cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + l.dir}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	l.started = append(l.started, s)
	go func() { _ = s.cmd.Wait(); close(s.exited) }()

	for deadline := time.Now().Add(startTime); time.Now().Before(deadline); {
		if conn, err := net.Dial("tcp", address); err == nil {
			return s, conn.Close()
		}
		select {
		case <-s.exited:
			deadline = time.Time{}
		case <-time.After(20 * time.Millisecond):
		}
	}
	output, _ := os.ReadFile(logFile) // it only adds detail to the error
	return nil, fmt.Errorf("%s did not start:\n%s", name, output)
}

// pin moves the process, with all its threads, to a list of cores.
func (s *server) pin(cores string) error {
	return exec.Command("taskset", "-a", "-p", "-c", cores, strconv.Itoa(s.cmd.Process.Pid)).Run()
}

// stop ends the process, and the Redis that is its store.
func (s *server) stop() {
	_ = s.cmd.Process.Kill() // fails only if it has ended
	<-s.exited
	if s.redis != nil {
		s.redis.stop()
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
