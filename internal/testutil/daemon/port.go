package daemon

import (
	"math/rand/v2"
	"net"
	"testing"
)

// These ports lie below those that the kernel hands out by itself.
const firstPort, ports = 20000, 10000

// ReservePort returns a TCP port that stays the test's own even while its
// server is down. Holding the UDP port of the same number keeps other test
// processes off it.
func ReservePort(t testing.TB) int {
	t.Helper()
	loopback := net.IPv4(127, 0, 0, 1)
	for range 100 {
		port := firstPort + rand.IntN(ports)
		claim, err := net.ListenUDP("udp", &net.UDPAddr{IP: loopback, Port: port})
		if err != nil {
			continue
		}
		if !free(&net.TCPAddr{IP: loopback, Port: port}) {
			_ = claim.Close()
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		return port
	}
	t.Fatal("no free port")
	return 0
}

func free(addr *net.TCPAddr) bool {
	l, err := net.ListenTCP("tcp", addr)
	return err == nil && l.Close() == nil
}
