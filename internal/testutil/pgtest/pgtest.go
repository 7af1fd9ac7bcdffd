// Package pgtest runs real PostgreSQL servers for tests.
package pgtest

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/toolgw/toolgw/internal/testutil/daemon"
)

const startTimeout = 60 * time.Second

// Server is a PostgreSQL on loopback that ends with its test. Starting one takes about a second, so a test
// with several cases should give each a Database of one server.
type Server struct {
	URL string

	t         testing.TB
	dir, port string
	args      []string
	process   *daemon.Process // nil while killed
	databases atomic.Int64
}

// Start starts a server, and returns when it takes queries. args go to postgres after the defaults, which
// they override.
func Start(t testing.TB, args ...string) *Server {
	t.Helper()
	dir, err := NewFolder()
	if err != nil {
		t.Fatalf("this test needs PostgreSQL, which `make test` installs: %v", err)
	}
	s := &Server{t: t, dir: dir, port: strconv.Itoa(daemon.ReservePort(t))}
	s.URL = s.urlOf("postgres")
	// fsync is off for speed. Every commit still reaches the kernel before its reply, which is enough to survive Kill.
	s.args = slices.Concat([]string{"-D", dir, "-h", "127.0.0.1", "-p", s.port, "-k", "", "-c", "fsync=off"}, args)
	t.Cleanup(func() { s.Kill(); _ = os.RemoveAll(dir) })
	s.Restart()
	return s
}

func (s *Server) urlOf(database string) string {
	return "postgres://toolgw@127.0.0.1:" + s.port + "/" + database + "?sslmode=disable"
}

// Program returns the path of one of PostgreSQL's programs, such as pg_dump. Debian keeps most of them off the PATH.
func Program(name string) string {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name); len(found) > 0 {
		return slices.Max(found)
	}
	return name
}

func (s *Server) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(Program(name), args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, Unprivileged()
	return cmd
}

// Database creates an empty database, and returns its URL.
func (s *Server) Database(t testing.TB) string {
	t.Helper()
	name := fmt.Sprintf("test_%d", s.databases.Add(1))
	if _, err := Connect(t, s.URL).Exec(t.Context(), "create database "+name); err != nil {
		t.Fatal(err)
	}
	return s.urlOf(name)
}

// Connect returns a connection that ends with the test.
func Connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Kill ends the server as a crash would, if it runs, and waits until it is gone. SIGQUIT, unlike SIGKILL,
// ends its child processes too.
func (s *Server) Kill() {
	if s.process != nil {
		s.process.End(syscall.SIGQUIT)
		s.process = nil
	}
}

// Restart kills the server if it runs, and starts it on the same port and data.
func (s *Server) Restart() {
	s.t.Helper()
	s.Kill()
	logFile := filepath.Join(s.dir, "postgres.log")
	var err error
	if s.process, err = daemon.Start(s.command("postgres", s.args...), logFile); err == nil {
		err = s.awaitReady()
	}
	if err != nil {
		log, _ := os.ReadFile(logFile)
		s.t.Fatalf("PostgreSQL did not start: %v\n%s", err, log)
	}
}

func (s *Server) awaitReady() error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	for {
		conn, err := pgx.Connect(ctx, s.URL)
		if err == nil {
			return conn.Close(ctx)
		}
		select {
		case <-s.process.Exited:
			return fmt.Errorf("it ended with %v", s.process.Cmd.ProcessState)
		case <-ctx.Done():
			return err
		case <-time.After(10 * time.Millisecond):
		}
	}
}
