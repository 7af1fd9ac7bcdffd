package idempotency

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"hash"
)

// In the canonical form an object is "{" and the hash of its members, which is 33 bytes even for {}.
// So that a body of tiny objects does not take eleven times its size, an object whose members are
// shorter than their hash is packed instead: "(", their length in one byte, and the members. It is
// replaced by its proper form only on the way into a hash, so packing changes no fingerprint.
const (
	packedTag = '('
	maxPacked = sha256.Size - 2
)

// hashOf returns the hash of canonical bytes that may hold packed objects.
func hashOf(canonical []byte) [sha256.Size]byte {
	if bytes.IndexByte(canonical, packedTag) < 0 {
		return sha256.Sum256(canonical)
	}
	h := sha256.New()
	writeUnpacked(h, canonical)
	return [sha256.Size]byte(h.Sum(nil))
}

// writeUnpacked writes canonical bytes, with each packed object in its proper form.
func writeUnpacked(h hash.Hash, canonical []byte) {
	var object []byte
	for at := 0; at < len(canonical); {
		end := at + itemLength(canonical[at:])
		if canonical[at] != packedTag {
			at = end
			continue
		}
		sum := hashOf(canonical[at+2 : end])
		object = append(append(object[:0], '{'), sum[:]...)
		h.Write(canonical[:at])
		h.Write(object)
		canonical, at = canonical[end:], 0
	}
	h.Write(canonical)
}

// itemLength returns the length of the first item in canonical bytes.
func itemLength(canonical []byte) int {
	switch canonical[0] {
	case contentFormat, '[', ']', '0', 't', 'f', 'n':
		return 1
	case '{':
		return 1 + sha256.Size
	}
	// Everything else is written as appendText does. A number goes on with its power of ten.
	size, width := binary.Uvarint(canonical[1:])
	length := 1 + width + int(size)
	if canonical[0] == '+' || canonical[0] == '-' {
		length += bytes.IndexByte(canonical[length:], ';') + 1
	}
	return length
}
