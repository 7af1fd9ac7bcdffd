package keyring_test

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

var (
	older = secret.New(strings.Repeat("a", 32))
	newer = secret.New(strings.Repeat("b", 32))
)

func open(t *testing.T, s store.Store, secrets ...secret.Text) *keyring.Keyring {
	t.Helper()
	k, err := keyring.Open(t.Context(), s, secrets)
	if err != nil {
		t.Fatal(err)
	}
	return k
}

func TestSealedValueOpensOnlyUnchangedAndInItsPlace(t *testing.T) {
	k, plain := open(t, memory.New(), older), []byte("refund 40 to order 7")
	sealed := k.Seal("here", plain)
	if got, err := k.Unseal("here", sealed); err != nil || !bytes.Equal(got, plain) {
		t.Fatalf("Unseal = %q, %v", got, err)
	}
	if bytes.Contains(sealed, plain) || bytes.Equal(sealed, k.Seal("here", plain)) {
		t.Error("sealing shows the value, or that two values are equal")
	}
	refused := func(what string, k *keyring.Keyring, place string, sealed []byte) {
		t.Helper()
		if _, err := k.Unseal(place, sealed); !errors.Is(err, keyring.ErrUnreadable) {
			t.Errorf("%s: error = %v", what, err)
		}
	}
	refused("another place", k, "there", sealed)
	refused("another secret", open(t, memory.New(), newer), "here", sealed)
	for i := range sealed {
		changed := bytes.Clone(sealed)
		changed[i] ^= 1
		refused("a changed byte", k, "here", changed)
		refused("cut short", k, "here", sealed[:i])
	}
}

func TestRotationKeepsDataAndRetiresTheSecret(t *testing.T) {
	s := memory.New()
	before := open(t, s, older)
	sealed := before.Seal("here", []byte("kept"))

	during := open(t, s, newer, older)
	after := open(t, s, newer)
	for name, k := range map[string]*keyring.Keyring{"during": during, "after": after} {
		if got, err := k.Unseal("here", sealed); err != nil || string(got) != "kept" {
			t.Errorf("%s: Unseal = %q, %v", name, got, err)
		}
		if k.Name("x") != before.Name("x") {
			t.Errorf("%s: names changed, so retries would be new actions", name)
		}
		want := []ed25519.PublicKey{open(t, memory.New(), newer).PublicKeys()[0], before.PublicKeys()[0]}
		if diff := cmp.Diff(want, k.PublicKeys()); diff != "" {
			t.Errorf("%s: public keys: %s", name, diff)
		}
		if !ed25519.Verify(want[0], []byte("m"), ed25519.Sign(k.Signer(), []byte("m"))) {
			t.Errorf("%s: the new secret does not sign", name)
		}
	}
	if _, err := before.Unseal("here", after.Seal("here", nil)); err == nil {
		t.Error("the old secret opens new data")
	}
	if diff := cmp.Diff([][]byte{after.TokenKeys()[0], before.TokenKeys()[0]}, during.TokenKeys()); diff != "" || len(after.TokenKeys()) != 1 {
		t.Errorf("%d token keys after the rotation; during it: %s", len(after.TokenKeys()), diff)
	}
	if _, err := keyring.Open(t.Context(), s, []secret.Text{older}); !errors.Is(err, keyring.ErrWrongSecret) {
		t.Errorf("opening with the retired secret: %v", err)
	}
}

func TestReplicasCanRotateInTwoSteps(t *testing.T) {
	s := memory.New()
	open(t, s, older)
	prepared, switched := open(t, s, older, newer), open(t, s, newer, older)
	if _, err := prepared.Unseal("here", switched.Seal("here", nil)); err != nil {
		t.Error(err)
	}
	if _, err := switched.Unseal("here", prepared.Seal("here", nil)); err != nil {
		t.Error(err)
	}
}

func TestOpenRefuses(t *testing.T) {
	s := memory.New()
	if _, err := keyring.Open(t.Context(), s, nil); err == nil {
		t.Error("opened with no secret")
	}
	open(t, s, older)
	if _, err := keyring.Open(t.Context(), s, []secret.Text{newer}); !errors.Is(err, keyring.ErrWrongSecret) {
		t.Errorf("a wrong secret: %v", err)
	}
	open(t, s, older) // the wrong one changed nothing

	future := store.Write{Key: "keyring", Blind: true, Token: store.NewToken(), Value: []byte(`{"format":2}`)}
	if _, err := store.Swap(t.Context(), s, future); err != nil {
		t.Fatal(err)
	}
	if _, err := keyring.Open(t.Context(), s, []secret.Text{older}); err == nil || !strings.Contains(err.Error(), "newer toolgw") {
		t.Errorf("a later format: %v", err)
	}
}

func TestReplicasThatStartTogetherAgree(t *testing.T) {
	s, names := memory.New(), make([]string, 8)
	var wg sync.WaitGroup
	for i := range names {
		wg.Go(func() {
			secrets := [][]secret.Text{{older, newer}, {newer, older}}[i%2]
			k, err := keyring.Open(t.Context(), s, secrets)
			if err != nil {
				t.Error(err)
				return
			}
			names[i] = k.Name("x")
		})
	}
	wg.Wait()
	for _, name := range names {
		if name != names[0] {
			t.Fatalf("names differ: %q", names)
		}
	}
}

func TestNamesTellListsApart(t *testing.T) {
	k, long := open(t, memory.New(), older), strings.Repeat("x", 1000)
	shape := regexp.MustCompile(`^[\w-]{24}$`)
	seen := map[string]bool{open(t, memory.New(), newer).Name("ab"): true}
	for _, parts := range [][]string{{}, {""}, {"", ""}, {"ab"}, {"a", "b"}, {"b", "a"}, {"ab", ""}, {"a\x01b"}, {long, "a"}, {long, "b"}} {
		name := k.Name(parts...)
		if seen[name] || !shape.MatchString(name) || name != k.Name(parts...) {
			t.Errorf("Name(%.20q) = %q", parts, name)
		}
		seen[name] = true
	}
}

func TestValues(t *testing.T) {
	type note struct{ Text string }
	k := open(t, memory.New(), older)
	sealed := keyring.SealValue(k, "here", note{"a\xffb"})
	if got, err := keyring.UnsealValue[note](k, "here", sealed); err != nil || got.Text != "a\uFFFDb" {
		t.Errorf("UnsealValue = %q, %v", got, err)
	}
	if _, err := keyring.UnsealValue[note](k, "there", sealed); !errors.Is(err, keyring.ErrUnreadable) {
		t.Errorf("another place: %v", err)
	}
	if _, err := keyring.UnsealValue[note](k, "here", k.Seal("here", []byte("\x02{}"))); err == nil || !strings.Contains(err.Error(), "newer toolgw") {
		t.Errorf("a later format: %v", err)
	}
}

func TestOperatorTokenFollowsTheSecret(t *testing.T) {
	token := keyring.OperatorToken(older)
	if !token.Matches(keyring.OperatorToken(older).Reveal()) || token.Matches(keyring.OperatorToken(newer).Reveal()) {
		t.Error("the token is not a function of the secret")
	}
}
