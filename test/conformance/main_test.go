//go:build conformance

// Package conformance runs the official MCP conformance suite and the TypeScript SDK
// through real toolgw processes. `make conformance` installs what it needs.
package conformance

import (
	"context"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// processTime limits how long a process that a test starts may run. It is shorter than the
// time-out of go test, which would panic and leave the processes running.
const processTime = 2 * time.Minute

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// installed returns the absolute path of a file that npm has installed.
func installed(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("node_modules", name))
	if err == nil {
		_, err = os.Stat(path)
	}
	if err != nil {
		t.Fatalf("run `make conformance`: %v", err)
	}
	return path
}

// node returns the command line that runs the pinned Node.
func node(t *testing.T, args ...string) []string {
	return append([]string{installed(t, ".bin/node")}, args...)
}

// program returns the script of one of the MCP project's packages.
func program(t *testing.T, name string) string {
	return installed(t, "@modelcontextprotocol/"+name+"/dist/index.js")
}

// command returns a process that ends with the test at the latest. It inherits no
// more of the environment than PATH.
func command(t *testing.T, line []string, env ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(t.Context(), processTime)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, line[0], line[1:]...)
	cmd.Env = append(env, "PATH="+os.Getenv("PATH"), "HOME="+t.TempDir())
	cmd.WaitDelay = time.Second
	return cmd
}

// serve starts a server on a free port of loopback, and returns its origin.
func serve(t *testing.T, server func(port string) *exec.Cmd) string {
	t.Helper()
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	address := free.Addr().(*net.TCPAddr)
	_ = free.Close()

	cmd := server(strconv.Itoa(address.Port))
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() }) // the end of the test has killed it
	rig.Until(t, "the server listens", func() bool {
		conn, err := net.Dial("tcp", address.String())
		return err == nil && conn.Close() == nil
	})
	return "http://" + address.String()
}

// serveEverything starts server-everything on a transport: streamableHttp or sse.
func serveEverything(t *testing.T, transport string) string {
	return serve(t, func(port string) *exec.Cmd {
		return command(t, node(t, "--import", "./loopback.ts", program(t, "server-everything"), transport), "PORT="+port)
	})
}

// buildFixture builds the server that the Go SDK runs the suite against.
func buildFixture(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "everything-server")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", path, "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("building the fixture: %v\n%s", err, out)
	}
	return path
}

func serveFixture(t *testing.T, path string, stateless bool) string {
	return serve(t, func(port string) *exec.Cmd {
		return command(t, []string{path, "-http", "127.0.0.1:" + port, "-stateless=" + strconv.FormatBool(stateless)})
	})
}
