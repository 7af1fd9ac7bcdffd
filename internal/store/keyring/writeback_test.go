package keyring

import (
	"errors"
	"testing"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store/memory"
)

func TestWriteBackKeepsTheOldestKeys(t *testing.T) {
	first, second := []secret.Text{secret.New("first")}, []secret.Text{secret.New("second")}
	s := memory.New()
	mustOpen := func(secrets ...secret.Text) *Keyring {
		t.Helper()
		k, err := Open(t.Context(), s, secrets)
		if err != nil {
			t.Fatal(err)
		}
		return k
	}
	sealed := mustOpen(first...).Seal("place", []byte("old"))
	mustOpen(second[0], first[0])
	rotated := mustOpen(second...)

	for _, lateStarter := range []bool{false, true} {
		s.Lose()
		var late *Keyring
		if lateStarter {
			late = mustOpen(second...)
		}
		if err := rotated.WriteBack(t.Context(), s, second); err != nil {
			t.Fatal(err)
		}
		next := mustOpen(second...)
		if _, err := next.Unseal("place", sealed); err != nil || next.Name("kind", "x") != rotated.Name("kind", "x") {
			t.Errorf("the next gateway has other names, or cannot unseal: %v", err)
		}
		if late != nil && !errors.Is(late.WriteBack(t.Context(), s, second), ErrSuperseded) {
			t.Error("the gateway that started on the emptied store goes on with names of its own")
		}
	}

	s.Lose()
	mustOpen(secret.New("another installation's"))
	if err := rotated.WriteBack(t.Context(), s, second); !errors.Is(err, ErrSuperseded) {
		t.Errorf("on another installation's store: %v", err)
	}
	mustOpen(secret.New("another installation's"))
}
