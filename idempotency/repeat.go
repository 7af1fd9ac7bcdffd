package idempotency

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
)

// A repeat token is a nonce and a tag that binds it to one caller's content. It
// is hexadecimal and short, because a model has to copy it.
//
// It does not expire: a token that stopped counting between a call and its
// retry would make them two actions.
const (
	repeatNonceSize = 10
	repeatTagSize   = 14
)

// repeatToken returns the token that follows an action. Every replay of that
// action gets the same one, so twins that both repeat it act once between them.
func (a *Actions) repeatToken(base, actionID string) string {
	return a.signRepeat(base, hex.EncodeToString(digest(actionID))[:repeatNonceSize])
}

func (a *Actions) signRepeat(base, nonce string) string {
	return nonce + hex.EncodeToString(digest(a.keys.Name("repeat token", base, nonce)))[:repeatTagSize]
}

func (a *Actions) validRepeat(base, token string) bool {
	return len(token) == repeatNonceSize+repeatTagSize &&
		subtle.ConstantTimeCompare([]byte(token), []byte(a.signRepeat(base, token[:repeatNonceSize]))) == 1
}

func digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}
