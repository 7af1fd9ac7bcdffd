// Package test holds the end-to-end tests. They start real toolgw processes with test/rig, and
// use them only from outside, as agents and operators do.
package test

import (
	"os"
	"syscall"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && stdioRoles[os.Args[1]] != nil {
		// Under the race detector os.Exit sleeps for a second, and tests wait for this process.
		syscall.Exit(runStdioRole(os.Args[1], stdioLedger(os.Args[2])))
	}
	os.Exit(rig.Main(m))
}

const (
	refund = `{"order":"ord_17","amount":40}`
	key    = "Idempotency-Key: k-1"
)
