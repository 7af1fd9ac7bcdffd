// Package overload sends a gateway more work than its limits allow. It checks that the gateway
// refuses the excess, loses nothing, and frees its resources afterwards.
package overload

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/gateway"
	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, rig.BuildStatic)) }

// startInProcess runs a gateway in the test's own process, where its goroutines and
// its heap can be counted.
func startInProcess(t testing.TB, c rig.Config) (*rig.Gateway, http.Handler) {
	t.Helper()
	g := rig.New(t)
	g.Configure(c)
	inner, err := gateway.Open(t.Context(), gateway.Options{ConfigFile: filepath.Join(g.Dir, "toolgw.yaml"), Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = inner.Close() })
	g.URL, g.AdminURL, err = inner.Listen()
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- inner.Serve(ctx) }()
	t.Cleanup(func() { stop(); <-served })
	return g, inner.Handler()
}

// longLease is a store whose lease does not expire when the test machine is short of CPU.
const longLease = "store: {dir: data, lease: 30s}\n"

func order(n int) string { return fmt.Sprintf(`{"order":%d}`, n) }

// padded returns an order of a little over size bytes.
func padded(n, size int) string {
	return fmt.Sprintf(`{"order":%d,"note":"%s"}`, n, strings.Repeat("x", size))
}

// postAll sends n writes at once, and returns their replies as they come.
func postAll(g *rig.Gateway, n int, path string, body func(int) string) <-chan rig.Reply {
	replies := make(chan rig.Reply, n)
	for i := range n {
		go func() { replies <- g.Call(http.MethodPost, path, body(i)) }()
	}
	return replies
}

func wantBusy(t testing.TB, replies <-chan rig.Reply, n int) {
	t.Helper()
	for range n {
		rig.Receive(t, "a refusal", replies).WantProblem(http.StatusServiceUnavailable, "unavailable").
			WantOutcome("not_run").WantHeader("Retry-After", "1")
	}
}

func wantCreated(t testing.TB, replies <-chan rig.Reply, n int) {
	t.Helper()
	for range n {
		rig.Receive(t, "an answer", replies).WantFresh(http.StatusCreated)
	}
}

// untilServed retries a write, as an agent does, while the gateway is unavailable.
func untilServed(t testing.TB, g *rig.Gateway, path, body string) (reply rig.Reply) {
	t.Helper()
	rig.Until(t, "the gateway serves the call", func() bool {
		reply = g.Call(http.MethodPost, path, body)
		return reply.Problem.Code != "unavailable"
	})
	return reply
}
