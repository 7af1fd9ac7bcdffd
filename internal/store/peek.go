package store

// noToken is a token that no record has, since NewToken returns only odd ones.
const noToken Token = 2

// Peek returns a write that is sure to conflict. The store answers a conflict with the current
// record, so adding this write to a batch reads a key without another round trip.
func Peek(key string) Write { return Write{Key: key, If: noToken, Token: NewToken()} }
