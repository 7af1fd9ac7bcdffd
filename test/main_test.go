// Package test drives real toolgw processes from outside.
package test

import (
	"os"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

const (
	refund = `{"order":"ord_17","amount":40}`
	key    = "Idempotency-Key: k-1"
)
