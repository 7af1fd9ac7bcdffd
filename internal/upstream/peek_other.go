//go:build !unix

package upstream

// Without a way to look at an idle socket, http.Transport sends everything.
const canPeek = false

func quiet(uintptr) bool { return false }
