//go:build !unix

package upstream

// canPeek is false where an idle socket cannot be checked without blocking. There is then no
// pool, and http.Transport sends everything.
const canPeek = false

func quiet(uintptr) bool { return false }
