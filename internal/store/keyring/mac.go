package keyring

import (
	"crypto/hmac"
	"crypto/sha256"
	"hash"
)

// NewMAC returns a keyed hash for one purpose. Like Name, it gives equal sums on every gateway, even after
// the secret is rotated. It is not safe for concurrent use.
func (k *Keyring) NewMAC(purpose string) hash.Hash {
	return hmac.New(sha256.New, derive(k.naming, "mac "+purpose))
}
