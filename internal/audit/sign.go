package audit

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

const (
	keyPrefix = "ed25519:"
	keyIDSize = 4
	sigMember = `,"sig":"`
	// sigSize is room for the sig member.
	sigSize = 128
)

// strictBase64 accepts only one encoding of each value, so that no byte of a signature can be
// changed unnoticed.
var strictBase64 = base64.StdEncoding.Strict()

// FormatKey returns a public key as text that ParseKey reads.
func FormatKey(key ed25519.PublicKey) string { return keyPrefix + strictBase64.EncodeToString(key) }

// ParseKey reverses FormatKey.
func ParseKey(text string) (ed25519.PublicKey, error) {
	encoded, prefixed := strings.CutPrefix(strings.TrimSpace(text), keyPrefix)
	key, err := strictBase64.DecodeString(encoded)
	if !prefixed || err != nil || len(key) != ed25519.PublicKeySize {
		return nil, errors.New(`a public key is "ed25519:" and 32 bytes in base64, as "toolgw audit key" prints it`)
	}
	return key, nil
}

func keyID(key ed25519.PublicKey) string {
	sum := sha256.Sum256(key)
	return hex.EncodeToString(sum[:keyIDSize])
}

type signer struct {
	id  string
	key ed25519.PrivateKey
}

func newSigner(key ed25519.PrivateKey) signer {
	return signer{id: keyID(ed25519.PublicKey(key[ed25519.SeedSize:])), key: key}
}

// appendSig signs dst[start:], which is a JSON object without its closing brace, and appends
// the signature as the member "sig".
func (s signer) appendSig(dst []byte, start int) []byte {
	signature := ed25519.Sign(s.key, dst[start:])
	dst = append(append(append(dst, sigMember...), s.id...), ':')
	return append(strictBase64.AppendEncode(dst, signature), '"')
}

// keySet holds public keys by their ids.
type keySet map[string]ed25519.PublicKey

func newKeySet(keys []ed25519.PublicKey) keySet {
	set := keySet{}
	for _, key := range keys {
		if len(key) == ed25519.PublicKeySize {
			set[keyID(key)] = key
		}
	}
	return set
}

func (set keySet) verify(l line) error {
	signed, last := bytes.CutSuffix(l.text, []byte(sigMember+l.Sig+`"}`))
	id, encoded, _ := strings.Cut(l.Sig, ":")
	signature, err := strictBase64.DecodeString(encoded)
	if !last || err != nil || len(id) != 2*keyIDSize {
		return errors.New("the signature is malformed")
	}
	key, known := set[id]
	if !known {
		return fmt.Errorf("signed with key %q, which is not among the keys given", id)
	}
	if !ed25519.Verify(key, signed, signature) {
		return errors.New("the signature does not match the line")
	}
	return nil
}
