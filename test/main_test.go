// Package test drives real toolgw processes from outside.
package test

import (
	"os"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && stdioRoles[os.Args[1]] != nil {
		os.Exit(runStdioRole(os.Args[1], stdioLedger(os.Args[2])))
	}
	os.Exit(rig.Main(m))
}

const (
	refund = `{"order":"ord_17","amount":40}`
	key    = "Idempotency-Key: k-1"
)
