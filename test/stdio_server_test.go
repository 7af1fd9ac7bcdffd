package test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/test/rig"
)

// stdioLifetime ends a process that a failing test has left behind.
const stdioLifetime = 3 * time.Minute

// stdioRoles are the programs that the test binary can act as. TestMain runs one of them
// instead of the tests when its name is the first argument.
var stdioRoles = map[string]func(stdioLedger) error{
	"stdio-server": serveStdioLedger,
	"stdio-tasks":  serveStdioTasks,
	"stdio-worker": func(l stdioLedger) error {
		signal.Ignore(syscall.SIGTERM)
		err := l.add("worker")
		time.Sleep(stdioLifetime)
		return err
	},
}

// stdioLedger is the folder in which the processes of one server record what they do.
type stdioLedger string

func newStdioLedger(t *testing.T) stdioLedger { return stdioLedger(t.TempDir()) }

func (l stdioLedger) path(name string) string { return filepath.Join(string(l), name) }

func (l stdioLedger) command(role string) []string {
	self, _ := os.Executable() // On an error, starting the command fails.
	return []string{self, role, string(l)}
}

func (l stdioLedger) add(event string) error {
	f, err := os.OpenFile(l.path(event), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, os.Getpid())
	return errors.Join(err, f.Close())
}

// pids returns one process id for each time that an event was recorded.
func (l stdioLedger) pids(event string) []string {
	text, _ := os.ReadFile(l.path(event)) // absent before the first time
	return strings.Fields(string(text))
}

func (l stdioLedger) want(t *testing.T, event string, times int) {
	t.Helper()
	rig.Equal(t, event+" in the ledger", len(l.pids(event)), times)
}

func (l stdioLedger) await(t *testing.T, event string) {
	t.Helper()
	rig.Until(t, "the ledger has "+event, func() bool { return len(l.pids(event)) > 0 })
}

// release lets the calls of the tool slow end.
func (l stdioLedger) release(t *testing.T) { rig.Equal(t, "releasing", l.add("release"), nil) }

// running counts the live processes by their file locks. Probing with a signal would count
// zombies too.
func (l stdioLedger) running() int {
	return len(slices.DeleteFunc(l.pids("start"), func(pid string) bool {
		f, err := os.Open(l.path(pid))
		if err != nil {
			return false
		}
		defer f.Close()
		return syscall.Flock(int(f.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) == nil
	}))
}

func (l stdioLedger) awaitNoProcess(t *testing.T) {
	t.Helper()
	rig.Until(t, "no process is left", func() bool { return l.running() == 0 })
}

func runStdioRole(role string, l stdioLedger) int {
	lock, err := syscall.Open(l.path(strconv.Itoa(os.Getpid())), syscall.O_CREAT|syscall.O_RDWR|syscall.O_CLOEXEC, 0o600)
	if err == nil {
		err = errors.Join(syscall.Flock(lock, syscall.LOCK_EX), l.add("start"), stdioRoles[role](l))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// serveStdioLedger performs every call, and answers the Nth of a tool with obj_N.
func serveStdioLedger(l stdioLedger) error {
	var stubborn atomic.Bool
	server := mcp.NewServer(&mcp.Implementation{Name: "ledger", Version: "1"}, nil)
	for name, work := range map[string]func() error{
		"refund": func() error { return nil },
		"crash":  func() error { return syscall.Kill(os.Getpid(), syscall.SIGKILL) },
		"env": func() error {
			fmt.Fprintln(os.Stderr, "my key is", os.Getenv("SHOP_KEY"))
			return os.WriteFile(l.path("environment"), []byte(strings.Join(os.Environ(), "\n")), 0o600)
		},
		"slow": func() error {
			for end := time.Now().Add(stdioLifetime); len(l.pids("release")) == 0 && time.Now().Before(end); {
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		},
		// After dig_in, neither the server nor its worker stops when asked to.
		"dig_in": func() error {
			stubborn.Store(true)
			signal.Ignore(syscall.SIGTERM, syscall.SIGPIPE)
			worker := l.command("stdio-worker")
			return exec.Command(worker[0], worker[1:]...).Start()
		},
	} {
		server.AddTool(&mcp.Tool{Name: name, InputSchema: map[string]string{"type": "object"}},
			func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
				err := errors.Join(l.add(name), work())
				return rig.TextResult(fmt.Sprintf("obj_%d", len(l.pids(name)))), err
			})
	}
	err := server.Run(context.Background(), &mcp.StdioTransport{})
	if stubborn.Load() {
		time.Sleep(stdioLifetime)
	}
	return err
}

// serveStdioTasks is a server that answers in JSON-RPC batches. Each call starts a task, and
// the task completes when the client first asks about it.
func serveStdioTasks(stdioLedger) error {
	results := map[string]string{
		protocol.Initialize: `{"protocolVersion":"2025-11-25","capabilities":{}}`,
		protocol.CallTool:   `{"task":{"taskId":"t1","status":"working","ttl":60000}}`,
		protocol.ListTools:  `{"tools":[]}`,
		"tasks/get":         `{"taskId":"t1","status":"completed"}`,
		"tasks/result":      `{"content":[]}`,
	}
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		if m, err := protocol.Parse(lines.Bytes()); err == nil && m.IsRequest() {
			fmt.Printf("[%s]\n", protocol.Success(m.ID, []byte(results[m.Method])).Raw)
		}
	}
	return lines.Err()
}

// wantEnvironment checks what the tool env has seen.
func (l stdioLedger) wantEnvironment(t *testing.T, present map[string]bool) {
	t.Helper()
	text, err := os.ReadFile(l.path("environment"))
	rig.Equal(t, "reading the environment", err, nil)
	for start, want := range present {
		rig.Equal(t, "the server has "+start, strings.Contains("\n"+string(text), "\n"+start), want)
	}
}
