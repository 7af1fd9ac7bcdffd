package keyring

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
)

// ErrSuperseded means that a store now has other keys than those that the keyring was opened with.
var ErrSuperseded = errors.New("the store has other keys than this gateway, which must be restarted")

// WriteBack stores the keyring again in a store that has lost it, or a part of it. secrets are
// those that it was opened with.
//
// A gateway that starts on an emptied store makes new keys. If the secret has ever been rotated,
// they name actions differently, so the older keys win, and that gateway gets ErrSuperseded. Keys
// that the secrets do not open are left alone, because they may be another installation's.
func (k *Keyring) WriteBack(ctx context.Context, s store.Store, secrets []secret.Text) error {
	current, err := store.GetOne(ctx, s, recordKey)
	for err == nil {
		m := k.material
		if current.Exists() {
			stored, err := unwrap(current.Value, secrets)
			sameNames := bytes.Equal(stored.Naming, m.Naming)
			if err != nil || !sameNames && stored.Made <= m.Made {
				return ErrSuperseded
			}
			if m = m.with(stored.Roots); sameNames && len(m.Roots) == len(stored.Roots) {
				return nil
			}
		}
		var result store.Result
		result, err = store.Swap(ctx, s, store.Write{Key: recordKey, If: current.Token, Token: store.NewToken(), Value: m.wrap(secrets)})
		if result.Applied {
			return nil
		}
		current = result.Current
	}
	return err
}

// with returns a copy that also has those of roots that m lacks.
func (m *keyMaterial) with(roots [][]byte) keyMaterial {
	merged := keyMaterial{Naming: m.Naming, Roots: slices.Clone(m.Roots), Made: m.Made}
	for _, root := range roots {
		if !slices.ContainsFunc(m.Roots, func(r []byte) bool { return bytes.Equal(r, root) }) {
			merged.Roots = append(merged.Roots, root)
		}
	}
	return merged
}
