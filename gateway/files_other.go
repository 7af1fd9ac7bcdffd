//go:build !unix

package gateway

func openFileLimit() int64 { return 0 }
