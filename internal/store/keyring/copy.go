package keyring

import (
	"bytes"
	"context"
	"errors"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
)

// Export returns a store's keyring as it is stored, sealed with the secrets, or nil if the store has none.
func Export(ctx context.Context, s store.Store) ([]byte, error) {
	record, err := store.GetOne(ctx, s, recordKey)
	return record.Value, err
}

// Import stores an exported keyring, unless the store has one. It returns ErrWrongSecret, and stores nothing,
// if none of the secrets opens it.
func Import(ctx context.Context, s store.Store, exported []byte, secrets []secret.Text) error {
	if _, err := unwrap(exported, secrets); err != nil {
		return err
	}
	_, err := store.Swap(ctx, s, store.Write{Key: recordKey, Token: store.NewToken(), Value: exported})
	return err
}

// Same returns nil if two exported keyrings are those of one store, perhaps before and after a rotation. It returns
// ErrWrongSecret if it cannot tell, because none of the secrets opens one of them.
func Same(a, b []byte, secrets []secret.Text) error {
	first, errA := unwrap(a, secrets)
	second, errB := unwrap(b, secrets)
	if err := errors.Join(errA, errB); err != nil || bytes.Equal(first.Naming, second.Naming) {
		return err
	}
	return errors.New("the keyrings give different names")
}
