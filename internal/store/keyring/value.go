package keyring

import (
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// valueFormat is the first byte of every value that SealValue stores.
const valueFormat = 1

// SealValue encodes a record as versioned JSON and seals it for a place.
func SealValue[T any](k *Keyring, place string, value T) []byte {
	// Text from agents need not be UTF-8, and is no reason to lose a record.
	encoded, err := json.Marshal(value, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		panic(fmt.Sprintf("keyring: %T is not fit to be stored: %v", value, err))
	}
	return k.Seal(place, append([]byte{valueFormat}, encoded...))
}

// UnsealValue reverses SealValue.
func UnsealValue[T any](k *Keyring, place string, sealed []byte) (T, error) {
	var value T
	plain, err := k.Unseal(place, sealed)
	if err != nil {
		return value, err
	}
	if len(plain) == 0 || plain[0] != valueFormat {
		return value, fmt.Errorf("the record %s was stored by a newer toolgw", place)
	}
	err = json.Unmarshal(plain[1:], &value, jsontext.AllowDuplicateNames(true))
	return value, err
}
