//go:build linux || darwin

package upstream

import "golang.org/x/sys/unix"

// limitUnsent keeps the system from taking megabytes of a body ahead of the network, so
// that what has been written says how far an upload really is.
func limitUnsent(socket uintptr) {
	_ = unix.SetsockoptInt(int(socket), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 128<<10) // it works without, less exactly
}
