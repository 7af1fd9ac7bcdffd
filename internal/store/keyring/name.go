package keyring

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"hash"
)

const nameSize = 18 // 144 bits, and no padding in base64

// Name digests a list of values into 24 characters that are safe in a store key.
// Equal lists get equal names on every replica and under every later secret.
// The digest is keyed, so a copy of the store cannot be used to guess the values.
func (k *Keyring) Name(parts ...string) string {
	n, _ := k.namers.Get().(*namer)
	if n == nil {
		n = &namer{mac: hmac.New(sha256.New, k.naming)}
	}
	defer k.namers.Put(n)
	message := n.scratch[:0]
	for _, part := range parts {
		message = append(binary.AppendUvarint(message, uint64(len(part))), part...)
	}
	n.mac.Reset()
	n.mac.Write(message)
	return base64.RawURLEncoding.EncodeToString(n.mac.Sum(n.scratch[:0])[:nameSize])
}

// namer is kept for reuse, since keying an HMAC costs more than using it.
type namer struct {
	mac     hash.Hash
	scratch [256]byte
}
