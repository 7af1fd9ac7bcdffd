package redistest

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"
)

// CanSkew reports whether Skew works on this machine.
const CanSkew = runtime.GOOS == "linux" && runtime.GOARCH == "amd64"

// Skewable returns a t whose servers start ready for Skew, so that even its first call is a step.
// That matters for Sentinel and Cluster, which a restart would disturb.
func Skewable(t testing.TB) testing.TB { return skewable{t} }

type skewable struct{ testing.TB }

// Skew sets the server's clock ahead of the machine's by whole seconds, or behind if by is
// negative. The server really believes it: TIME, scripts and the expiry of keys all follow.
//
// The first call restarts the server, which keeps its data. Each later call steps the clock of the
// running server, so call Skew(0) before a test that needs only steps. The skew outlasts a Restart.
// Unless CanSkew is true, Skew skips the test.
func (s *Server) Skew(by time.Duration) {
	s.t.Helper()
	if !CanSkew {
		s.t.Skip("skewing the clock of Redis needs Linux on amd64")
	}
	first := s.library == ""
	if first {
		s.writeLibrary()
	}
	// A running server has the file mapped, so the number changes in its memory too.
	file, err := os.OpenFile(s.library, os.O_WRONLY, 0)
	must(s.t, err)
	defer func() { _ = file.Close() }()
	_, err = file.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(by/time.Second)), skewAt)
	must(s.t, err)
	if first {
		s.Restart()
		must(s.t, s.checkSkew(by))
	}
	// Valkey 9.1 reads the wall clock only once in a millisecond.
	must(s.t, await("the server's clock has stepped", func() bool { return s.checkSkew(by) == nil }))
}

func (s *Server) writeLibrary() {
	s.t.Helper()
	s.library = filepath.Join(s.Dir, "skew.so")
	must(s.t, os.WriteFile(s.library, skewLibrary(), 0o600))
}

// checkSkew fails if the server has ignored the library, as one that is linked statically would.
func (s *Server) checkSkew(by time.Duration) error {
	before := time.Now()
	shown, err := s.Client.Time(s.t.Context()).Result()
	if at := shown.Add(-by); err == nil && (at.Before(before.Add(-time.Second)) || time.Until(at) > time.Second) {
		return fmt.Errorf("%s does not take its time from LD_PRELOAD", program())
	}
	return nil // a server that wants a password cannot be checked
}
