package idempotency

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// A repeat token lets an agent do an action again on purpose. A replay carries one, and the same
// call with that token is a new action. The token is a nonce, and a tag that makes it valid only for
// that caller and content. It is short and hexadecimal, because a model has to copy it.
//
// It never expires. If it did so between a call and its retry, the two would have different keys,
// and both could be sent.
const (
	repeatNonceSize = 10
	repeatTagSize   = 14
)

// Repeats reports whether a call carries a valid repeat token.
func (a *Actions) Repeats(c *call.Call, tool *config.Tool) bool {
	l, _ := a.names.lookupOf(c, tool, Beginning{Remember: true})
	return l != nil && l.baseKey != "" && l.key != l.baseKey
}

// repeatToken returns the token that repeats an action. Every replay of the action carries the same
// one, so if two retries both go on to repeat it, it is still done only once more.
func (n names) repeatToken(base, actionID string) string {
	return n.signRepeat(base, hex.EncodeToString(digest(actionID))[:repeatNonceSize])
}

func (n names) signRepeat(base, nonce string) string {
	return nonce + hex.EncodeToString(digest(n.keys.Name("repeat token", base, nonce)))[:repeatTagSize]
}

func (n names) validRepeat(base, token string) bool {
	return len(token) == repeatNonceSize+repeatTagSize &&
		subtle.ConstantTimeCompare([]byte(token), []byte(n.signRepeat(base, token[:repeatNonceSize]))) == 1
}

func digest(text string) []byte {
	sum := sha256.Sum256([]byte(text))
	return sum[:]
}
