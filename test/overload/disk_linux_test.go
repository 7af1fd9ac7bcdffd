package overload

import (
	"net/http"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/toolgw/toolgw/test/rig"
)

// fillDisk makes the gateway's writes to files fail, until makeRoom or a restart.
func fillDisk(t *testing.T, g *rig.Gateway) (makeRoom func()) {
	t.Helper()
	var roomy unix.Rlimit
	set := func(next, old *unix.Rlimit) {
		if err := unix.Prlimit(g.Pid(), unix.RLIMIT_FSIZE, next, old); err != nil {
			t.Fatal(err)
		}
	}
	set(nil, &roomy)
	set(&unix.Rlimit{Max: roomy.Max}, nil)
	return func() { set(&roomy, nil) }
}

func readiness(t *testing.T, g *rig.Gateway) rig.Reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, g.AdminURL+"/readyz", nil)
	if err != nil {
		t.Fatal(err)
	}
	return rig.Send(t, request)
}

func TestAFullDiskRefusesWritesAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"room is made", "the gateway is killed"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			const refused = 10
			tool := rig.NewTool(t, nil)
			c := rig.Config{URL: tool.URL, Upstream: "hold: 100ms"}
			if ending == "room is made" {
				c.Top = longLease
			}
			g := rig.Start(t, c)
			stored := g.Call(http.MethodPost, "/stored", order(0)).WantFresh(http.StatusCreated)
			held, release := rig.Held(t)
			tool.Answer(held)
			replies, _ := g.Begin(http.MethodPost, "/running", order(0))
			tool.AwaitRequests(2)
			tool.Answer(rig.Created)

			makeRoom := fillDisk(t, g)
			refusals := postAll(g, refused, "/orders", order)
			release()
			running := rig.Receive(t, "the answer of the write that was running", replies).WantFresh(http.StatusCreated)
			wantBusy(t, refusals, refused)
			rig.Equal(t, "/readyz on a full disk", readiness(t, g).Status, http.StatusServiceUnavailable)
			rig.Equal(t, "its cause", readiness(t, g).Body, "the store is full\n")
			tool.WantEffects(2)

			if ending == "room is made" {
				makeRoom()
			} else {
				g.Crash()
			}
			rig.Until(t, "the gateway is ready", func() bool { return readiness(t, g).Status == http.StatusOK })
			settled := func(path, body string) (reply rig.Reply) {
				rig.Until(t, "the action is settled", func() bool {
					reply = untilServed(t, g, path, body)
					return reply.Problem.Code != "in_progress"
				})
				return reply
			}
			settled("/stored", order(0)).WantReplayOf(stored)
			if retry := settled("/running", order(0)); ending == "room is made" {
				retry.WantReplayOf(running)
			} else {
				retry.WantProblem(http.StatusConflict, "outcome_unknown")
			}
			for i := range refused {
				settled("/orders", order(i)).WantFresh(http.StatusCreated)
			}
			tool.WantEffects(2 + refused)
			g.Run("audit", "verify")
		})
	}
}
