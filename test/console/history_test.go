package console

import (
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestEveryPageSaysThatPostgreSQLIsAway(t *testing.T) {
	t.Parallel()
	const banner = "PostgreSQL does not answer"
	store := rig.History(t)
	s := openShop(t, store)
	v := signIn(t, s.Gateway, rig.OperatorToken)
	refund := s.refunds("a", 1)[0]
	v.search("ord_a_0").lists(refund).lacks(banner, "incomplete")

	store.Postgres.Kill()
	lost, approval := s.lose(`1`), s.askToSend(`1`)
	v.search("ord_none").want(200, banner, "This list is incomplete", `name="q"`).lacks("No call fits")
	for _, path := range []string{"/", "/calls", "/calls/" + lost, "/approvals", "/approvals/" + approval, "/queued", "/unknown", "/revocations", "/frame"} {
		v.get(path).want(200, banner)
	}
	// These may need the history. They then say so, and never that there is nothing.
	for _, path := range []string{"/runs", "/run?id=a", "/rollback?run=a", "/calls/" + refund, "/doubtful"} {
		if p := v.get(path); p.Status == 200 {
			p.want(200, banner).lacks("No runs yet", "Nothing is left")
		} else {
			p.want(503, banner)
		}
	}
	v.post("/revoke?kind=all", "reason=incident").want(303)

	store.Postgres.Restart()
	rig.Until(t, "the history is whole again", func() bool { return !strings.Contains(v.search("ord_a_0").Body, "incomplete") })
	v.search("ord_a_0").lists(refund).lacks(banner)
}
