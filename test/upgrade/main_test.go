// Package upgrade opens what earlier versions stored, and restores back-ups.
package upgrade

import (
	"os"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, rig.BuildStatic)) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// refused fails the test unless a command fails with an error that contains why.
func refused(t *testing.T, g *rig.Gateway, why string, args ...string) {
	t.Helper()
	if _, err := g.Try(args...); err == nil || !strings.Contains(err.Error(), why) {
		t.Errorf("toolgw %s: got %v, want %q", strings.Join(args, " "), err, why)
	}
}

// effects lists a tool's ledger as "POST /a, DELETE /b".
func effects(tool *rig.Tool) string {
	var lines []string
	for _, r := range tool.Effects() {
		lines = append(lines, r.Method+" "+r.URI)
	}
	return strings.Join(lines, ", ")
}

func approvalOf(reply rig.Reply) string {
	return reply.WantProblem(428, "approval_pending").Problem.ApprovalID
}
