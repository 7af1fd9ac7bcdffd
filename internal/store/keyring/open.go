package keyring

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	recordKey    = "keyring"
	recordFormat = 1
)

// ErrWrongSecret means that the store was written under none of the secrets given.
var ErrWrongSecret = errors.New("the secret is not the one this store was written with; " +
	"to rotate it, list the new secret first and the old one after it")

// record is the keyring as it is stored. It holds one encrypted copy of the keyMaterial for
// each configured secret.
type record struct {
	Format int      `json:"format"`
	Copies [][]byte `json:"copies"`
}

// keyMaterial holds the keys that stored data depends on, which must survive a rotation of the
// secret.
type keyMaterial struct {
	Naming []byte   `json:"naming"`
	Roots  [][]byte `json:"roots"`
	// Made is when the keys were first stored, in microseconds. It is zero for older stores.
	Made int64 `json:"made,omitzero"`
}

// Open returns the keyring of a store, given its secrets newest first. From then
// on the store opens with any of these secrets and no other.
func Open(ctx context.Context, s store.Store, secrets []secret.Text) (*Keyring, error) {
	if len(secrets) == 0 {
		return nil, errors.New("no secret is configured")
	}
	current, err := store.GetOne(ctx, s, recordKey)
	for err == nil {
		m := keyMaterial{Naming: fromSecret(secrets[0], "naming"), Made: s.Now().UnixMicro()}
		if current.Exists() {
			if m, err = unwrap(current.Value, secrets); err != nil {
				return nil, err
			}
		}
		m.adopt(secrets)
		var result store.Result
		result, err = store.Swap(ctx, s, store.Write{
			Key: recordKey, If: current.Token, Token: store.NewToken(), Value: m.wrap(secrets),
		})
		if result.Applied {
			return m.keyring(secrets), nil
		}
		current = result.Current
	}
	return nil, fmt.Errorf("opening the keyring: %w", err)
}

// adopt puts the root keys of the configured secrets first, in their order. The roots of
// earlier secrets stay behind them.
func (m *keyMaterial) adopt(secrets []secret.Text) {
	for _, s := range slices.Backward(secrets) {
		root := fromSecret(s, "root")
		m.Roots = slices.DeleteFunc(m.Roots, func(r []byte) bool { return bytes.Equal(r, root) })
		m.Roots = slices.Insert(m.Roots, 0, root)
	}
}

func (m *keyMaterial) keyring(secrets []secret.Text) *Keyring {
	k := &Keyring{naming: m.Naming, material: *m}
	for _, root := range m.Roots {
		k.generations = append(k.generations, newGeneration(root))
	}
	for _, s := range secrets {
		k.tokens = append(k.tokens, fromSecret(s, "token"))
	}
	return k
}

func (m *keyMaterial) wrap(secrets []secret.Text) []byte {
	plain, _ := json.Marshal(m) // only byte slices
	r := record{Format: recordFormat}
	for _, s := range secrets {
		r.Copies = append(r.Copies, newGeneration(fromSecret(s, "wrap")).seal(recordKey, plain))
	}
	value, _ := json.Marshal(r)
	return value
}

func unwrap(value []byte, secrets []secret.Text) (keyMaterial, error) {
	var r record
	if err := json.Unmarshal(value, &r); err != nil || r.Format != recordFormat {
		return keyMaterial{}, errors.New("the store was written by a newer toolgw, or its keyring is damaged")
	}
	for _, s := range secrets {
		wrapper := newGeneration(fromSecret(s, "wrap"))
		for _, sealed := range r.Copies {
			if plain, ok := wrapper.unseal(recordKey, sealed); ok {
				var m keyMaterial
				err := json.Unmarshal(plain, &m)
				return m, err
			}
		}
	}
	return keyMaterial{}, ErrWrongSecret
}
