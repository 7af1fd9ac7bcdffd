package keyring

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
)

const nameSize = 18 // 144 bits, and no padding in base64

// Name hashes a list of values into 24 characters that are safe in a store key. Equal lists
// get equal names on every gateway, even after the secret is rotated. The hash is keyed, so
// someone with a copy of the store cannot test guesses of the values.
func (k *Keyring) Name(parts ...string) string {
	n, _ := k.nameHashers.Get().(*nameHasher)
	if n == nil {
		n = &nameHasher{mac: hmac.New(sha256.New, k.naming)}
	}
	defer k.nameHashers.Put(n)
	message := n.scratch[:0]
	for _, part := range parts {
		message = append(binary.AppendUvarint(message, uint64(len(part))), part...)
	}
	n.mac.Reset()
	n.mac.Write(message)
	return base64.RawURLEncoding.EncodeToString(n.mac.Sum(n.scratch[:0])[:nameSize])
}

// nameHasher is pooled, because setting up an HMAC costs more than hashing one name.
type nameHasher struct {
	mac     hash.Hash
	scratch [256]byte
}
