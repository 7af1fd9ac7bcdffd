package authz

import (
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

type storedPolicy struct {
	Text string `json:"text"`
}

func policyKey(version string) string { return "policy/" + version }

// KeepPolicy stores a policy's text under its version, so that an audit record's
// policy_version can be looked up later. The text expires after ttl.
func KeepPolicy(ctx context.Context, s store.Store, k *keyring.Keyring, policy config.Policy, ttl time.Duration) error {
	key := policyKey(policy.Version)
	_, err := store.Swap(ctx, s, store.Write{
		Key: key, Blind: true, Token: store.NewToken(), TTL: ttl, Value: keyring.SealValue(k, key, storedPolicy{policy.Text}),
	})
	return err
}

// FindPolicy returns the text of a version, or "" if it is not kept.
func FindPolicy(ctx context.Context, s store.Store, k *keyring.Keyring, version string) (string, error) {
	stored, err := store.GetOne(ctx, s, policyKey(version))
	if err != nil || !stored.Exists() {
		return "", err
	}
	policy, err := keyring.UnsealValue[storedPolicy](k, policyKey(version), stored.Value)
	return policy.Text, err
}
