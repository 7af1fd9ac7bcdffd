// Package rig runs real toolgw processes in front of tools that keep a ledger.
// Tests take their verdicts from that ledger and from what the agent receives.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// Patience is how long a test waits for something that must happen.
const Patience = 20 * time.Second

// racing is set when the tests have the race detector.
var racing bool

// binary runs commands and server runs serve. They differ if only one has the race detector.
var binary, server string

// Main builds the gateway, runs a package's tests and removes the binary. If the tests
// have the race detector, so does serve. Other commands are many and brief, and it
// would take most of their time.
func Main(m *testing.M) int {
	return MainWith(m, func(binary string) error {
		if err := BuildStatic(binary); err != nil || !racing {
			return err
		}
		server = binary + "-race"
		return Build(server, nil, "-race")
	})
}

// BuildStatic builds toolgw as make build does, and shares its compiled packages.
func BuildStatic(binary string) error { return Build(binary, []string{"CGO_ENABLED=0"}, "-trimpath") }

// MainWith is Main for a gateway that the package builds in its own way. The
// binary's folder is free for other files.
func MainWith(m *testing.M, build func(binary string) error) int {
	dir, err := os.MkdirTemp("", "toolgw-test")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	binary = filepath.Join(dir, "toolgw")
	server = binary
	if err := build(binary); err != nil {
		fmt.Fprintln(os.Stderr, "building toolgw:", err)
		return 1
	}
	return m.Run()
}

// Build runs go build on toolgw, with more environment variables and flags.
func Build(binary string, env []string, flags ...string) error {
	cmd := exec.Command("go", append(append([]string{"build", "-o", binary}, flags...), "github.com/toolgw/toolgw/cmd/toolgw")...)
	cmd.Env = append(os.Environ(), env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	return nil
}

// Binary returns the path of the toolgw that runs serve.
func Binary() string { return server }

// Store is where a gateway keeps its state. The zero Store is an embedded one of
// the gateway's own.
type Store struct{ Redis *redistest.Server }

// Redis starts a Redis that several gateways can share.
func Redis(t testing.TB) Store { return Store{redistest.Start(t)} }

// OnBothStores runs a test on each kind of store, in parallel with other tests.
func OnBothStores(t *testing.T, test func(*testing.T, Store)) {
	t.Parallel()
	t.Run("embedded", func(t *testing.T) { t.Parallel(); test(t, Store{}) })
	t.Run("redis", func(t *testing.T) { t.Parallel(); test(t, Redis(t)) })
}

// Until polls a condition that nothing signals, and fails the test if it does not
// come to hold.
func Until(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(Patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// Receive returns the next value of a channel, or fails the test.
func Receive[T any](t testing.TB, what string, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
	return value
}

// Equal fails the test, and goes on, unless got is want.
func Equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}
