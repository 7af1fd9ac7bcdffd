package authz

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// waitLimit ends a wait for something that should come at once.
const waitLimit = 20 * time.Second

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// openKeyring makes one secret of each word.
func openKeyring(t testing.TB, s store.Store, words ...string) *keyring.Keyring {
	var secrets []secret.Text
	for _, word := range words {
		secrets = append(secrets, secret.New(strings.Repeat(word, 32)))
	}
	return must(keyring.Open(t.Context(), s, secrets))
}

// eventually polls for a state that no event announces.
func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitLimit); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantProblem(t testing.TB, p *call.Problem, status int, code call.Code, detail string) {
	t.Helper()
	if p == nil || p.Status != status || p.Code != code || p.Outcome != call.NotRun || !strings.Contains(p.Detail, detail) {
		t.Fatalf("got %+v, want %d %s saying %q", p, status, code, detail)
	}
}

func wantPass(t testing.TB, p *call.Problem) {
	t.Helper()
	if p != nil {
		t.Fatalf("refused: %+v", p)
	}
}
