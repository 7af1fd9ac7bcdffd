// Package redistest runs real Redis servers for tests.
package redistest

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

const startTimeout = 20 * time.Second

// Server is a Redis on loopback that ends with its test.
type Server struct {
	URL  string // redis://Addr/0
	Addr string
	Dir  string

	t     testing.TB
	args  []string
	redis *process // nil while killed
}

// Start starts a server with AOF on, and returns when it takes commands. args
// go to redis-server after the defaults, which they override.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath("redis-server"); err != nil {
		t.Fatalf("this test needs redis-server; `make test` installs it: %v", err)
	}
	port := strconv.Itoa(reservePort(t))
	s := &Server{Addr: net.JoinHostPort("127.0.0.1", port), Dir: t.TempDir(), t: t}
	s.URL = "redis://" + s.Addr + "/0"
	// Without fsync every write reaches the kernel before its reply, which is
	// all that surviving Kill takes.
	s.args = slices.Concat([]string{
		"--bind", "127.0.0.1", "--port", port, "--dir", s.Dir,
		"--appendonly", "yes", "--appendfsync", "no", "--save", "",
	}, args)
	t.Cleanup(s.Kill)
	s.Restart()
	return s
}

// Kill ends the server with SIGKILL, if it runs, and waits until it is gone.
func (s *Server) Kill() {
	if s.redis != nil {
		s.redis.kill()
		s.redis = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	logFile := filepath.Join(s.Dir, "redis.log")
	var err error
	if s.redis, err = startProcess(s.args, logFile); err == nil {
		err = s.awaitReady()
	}
	if err != nil {
		log, _ := os.ReadFile(logFile)
		s.t.Fatalf("redis-server did not start: %v\n%s", err, log)
	}
}

// Pause freezes the server: it keeps its connections and answers nothing.
func (s *Server) Pause() {
	s.t.Helper()
	s.signal(syscall.SIGSTOP)
	// The signal takes a moment; a short silence shows that it has arrived.
	for s.answers(20 * time.Millisecond) {
		s.signal(syscall.SIGSTOP)
	}
}

// Resume ends a Pause.
func (s *Server) Resume() {
	s.t.Helper()
	s.signal(syscall.SIGCONT)
}

func (s *Server) signal(sig syscall.Signal) {
	s.t.Helper()
	if s.redis == nil {
		s.t.Fatal("redis-server is not running")
	}
	if err := s.redis.cmd.Process.Signal(sig); err != nil {
		s.t.Fatalf("signal redis-server: %v", err)
	}
}

func (s *Server) awaitReady() error {
	timeout := time.After(startTimeout)
	for !s.answers(time.Second) {
		select {
		case <-s.redis.exited:
			return fmt.Errorf("it ended with %v", s.redis.cmd.ProcessState)
		case <-timeout:
			return fmt.Errorf("no answer within %v", startTimeout)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// answers takes a refusal for an answer, since args may set a password.
func (s *Server) answers(within time.Duration) bool {
	conn, err := net.DialTimeout("tcp", s.Addr, within)
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(within))
	if _, err := io.WriteString(conn, "PING\r\n"); err != nil {
		return false
	}
	reply := make([]byte, 256)
	n, err := conn.Read(reply)
	return err == nil && !strings.HasPrefix(string(reply[:n]), "-LOADING")
}
