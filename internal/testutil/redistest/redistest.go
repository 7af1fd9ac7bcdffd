// Package redistest runs real Redis servers for tests.
package redistest

import (
	"cmp"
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

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/toolgw/toolgw/internal/testutil/daemon"
)

const (
	host         = "127.0.0.1"
	startTimeout = 20 * time.Second
)

// Server is a Redis on loopback that ends with its test.
type Server struct {
	URL  string // redis://Addr/0
	Addr string
	Dir  string
	// Client has no password, and resends nothing.
	Client *redis.Client

	t     testing.TB
	port  string // the one that URL and other servers use
	args  []string
	role  []string        // more args, which change with a failover
	redis *daemon.Process // nil while killed
	// library is the file that skews the server's clock, or "".
	library string
}

// program returns the server to run: the one in TOOLGW_TEST_REDIS, or redis-server.
func program() string { return cmp.Or(os.Getenv("TOOLGW_TEST_REDIS"), "redis-server") }

// Start starts a server with AOF on, and returns when it takes commands. args
// go to redis-server after the defaults, which they override.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	s := newServer(t, args...)
	s.Restart()
	return s
}

func newServer(t testing.TB, args ...string) *Server {
	t.Helper()
	if _, err := exec.LookPath(program()); err != nil {
		t.Fatalf("this test needs %s; `make test` installs redis-server: %v", program(), err)
	}
	s := &Server{port: strconv.Itoa(daemon.ReservePort(t)), Dir: t.TempDir(), t: t}
	s.Addr = net.JoinHostPort(host, s.port)
	s.URL = "redis://" + s.Addr + "/0"
	s.Client = redis.NewClient(&redis.Options{
		Addr: s.Addr, Protocol: 2, MaxRetries: -1, ReadTimeout: startTimeout, DisableIdentity: true,
		MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	})
	// fsync is off for speed. Every write still reaches the kernel before its reply, which is
	// enough to survive Kill.
	s.args = slices.Concat([]string{
		"--bind", host, "--port", s.port, "--dir", s.Dir,
		"--appendonly", "yes", "--appendfsync", "no", "--save", "", "--repl-diskless-sync-delay", "0",
	}, args)
	if _, wanted := t.(skewable); wanted && CanSkew {
		s.writeLibrary()
	}
	t.Cleanup(func() { _ = s.Client.Close(); s.Kill() })
	return s
}

// Kill ends the server with SIGKILL, if it runs, and waits until it is gone.
func (s *Server) Kill() {
	if s.redis != nil {
		s.redis.End(os.Kill)
		s.redis = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (s *Server) Restart() {
	s.t.Helper()
	must(s.t, s.restart())
}

func (s *Server) restart() (err error) {
	s.Kill()
	logFile := filepath.Join(s.Dir, "redis.log")
	cmd := exec.Command(program(), slices.Concat(s.args, s.role)...)
	if s.library != "" {
		cmd.Env = append(os.Environ(), "LD_PRELOAD="+s.library)
	}
	s.redis, err = daemon.Start(cmd, logFile)
	if err == nil {
		err = s.awaitReady()
	}
	if err != nil {
		log, _ := os.ReadFile(logFile)
		return fmt.Errorf("%s did not start: %w\n%s", program(), err, log)
	}
	return nil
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
	if err := s.redis.Cmd.Process.Signal(sig); err != nil {
		s.t.Fatalf("signal redis-server: %v", err)
	}
}

func (s *Server) awaitReady() error {
	timeout := time.After(startTimeout)
	for !s.answers(time.Second) {
		select {
		case <-s.redis.Exited:
			return fmt.Errorf("it ended with %v", s.redis.Cmd.ProcessState)
		case <-timeout:
			return fmt.Errorf("no answer within %v", startTimeout)
		case <-time.After(5 * time.Millisecond):
		}
	}
	return nil
}

// answers reports whether the server replies to PING in time. An error reply counts, because
// args may have set a password.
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
