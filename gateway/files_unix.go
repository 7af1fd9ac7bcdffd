//go:build unix

package gateway

import (
	"math"
	"syscall"
)

// openFileLimit returns how many files the process may have open, or zero if that is not known. Go
// has raised the soft limit to the hard one by now.
func openFileLimit() int64 {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return 0
	}
	return int64(min(limit.Cur, math.MaxInt32))
}
