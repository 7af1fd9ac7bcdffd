package recovery_test

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

const restoring = `undo: {before: {request: "GET /tickets/{{ params.id }}"}, request: "PUT /tickets/{{ params.id }}", args: {state: "{{ before.state }}"}}`

// editing returns a config whose tool edit has an undo.before and more keys.
func editing(more string) pt.Config {
	return pt.Config{Upstream: `retries: 0, tools: {edit: {match: "PATCH /tickets/{id}", ` + restoring + `, ` + more + `}}`}
}

func edit(state string) pt.Request {
	return pt.Request{Target: "PATCH /tickets/7", Body: `{"state":"` + state + `"}`, Run: "trip"}
}

// ticket is the one object of a tool. A write replaces it.
type ticket struct {
	mu   sync.Mutex
	body string
}

func openTicket(g *pt.Gateway) *ticket {
	k := &ticket{body: `{"state":"open"}`}
	g.Tool.Answer(k.serve)
	return k
}

func (k *ticket) serve(ctx context.Context, sent pt.Sent) call.Result {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !strings.HasPrefix(sent.Target, "GET") {
		k.body = sent.Body
	}
	return pt.JSON(http.StatusOK, k.body)(ctx, sent)
}

// then carries a request out, and answers it with handler.
func (k *ticket) then(handler pt.Handler) pt.Handler {
	return func(ctx context.Context, sent pt.Sent) call.Result {
		k.serve(ctx, sent)
		return handler(ctx, sent)
	}
}

func (k *ticket) wantOpen(t *testing.T) {
	t.Helper()
	pt.Equal(t, "the ticket", k.body, `{"state":"open"}`)
}

func wantMethods(t *testing.T, g *pt.Gateway, want string) {
	t.Helper()
	var methods []string
	for _, sent := range g.Tool.Ledger() {
		methods = append(methods, strings.Fields(sent.Target)[0])
	}
	pt.Equal(t, "the ledger", strings.Join(methods, " "), want)
}

func TestUndoBefore(t *testing.T) {
	pt.Run(t, "two edits go back to the first state, and a replay reads nothing", editing(""), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Do(edit("held")).WantFresh(200)
		second := g.Do(edit("closed")).WantFresh(200)
		g.Do(edit("closed")).WantReplayOf(second)
		rollBack(t, g, false, "undone undone")
		wantMethods(t, g, "GET PATCH GET PATCH PUT PUT")
		k.wantOpen(t)
	})
	pt.Run(t, "so do two that end in the other order", editing(""), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Tool.Answer(k.serve, k.then(pt.After(5*time.Second, pt.OK)), k.serve)
		first, _ := g.Begin(edit("held"))
		time.Sleep(time.Second)
		g.Do(edit("closed")).WantFresh(200)
		first().WantFresh(200)
		rollBack(t, g, false, "undone undone")
		k.wantOpen(t)
	})
	pt.Run(t, "it reads under the lock", editing(`lock: ticket`), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Tool.Answer(k.serve, pt.After(time.Second, k.serve), k.serve)
		g.Begin(edit("held"))
		g.Do(edit("closed")).WantFresh(200)
		rollBack(t, g, false, "undone undone")
		pt.Equal(t, "the first undo", g.Tool.WantSent(6)[4].Body, `{"state":"held"}`)
	})
	pt.Run(t, "it reads after the approval", editing(`approval: {}`), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Approve(g.Do(edit("closed")))
		g.Tool.WantSent(0)
		g.Do(edit("closed")).WantFresh(200)
		rollBack(t, g, false, "undone")
		k.wantOpen(t)
	})
	pt.Run(t, "a resend keeps the first reading", editing(`effect: idempotent`), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Tool.Answer(k.serve, k.then(pt.Drop), k.serve)
		pt.Equal(t, "the outcome", g.Do(edit("closed")).Outcome, call.Unknown)
		g.Do(edit("closed")).WantFresh(200)
		rollBack(t, g, false, "undone")
		wantMethods(t, g, "GET PATCH PATCH PUT")
		k.wantOpen(t)
	})
	for _, effect := range []string{"write", "idempotent"} {
		pt.Run(t, "an operator settles an unknown "+effect, editing("effect: "+effect), func(t *testing.T, g *pt.Gateway) {
			k := openTicket(g)
			g.Tool.Answer(k.serve, k.then(pt.Status(500)), k.serve)
			g.Resolve(g.Do(edit("closed")), call.Done)
			rollBack(t, g, false, "undone")
			k.wantOpen(t)
		})
	}
	pt.Run(t, "verify settles it", editing(`verify: {request: GET /tickets/7, done: result.state == args.state}`), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Tool.Answer(k.serve, k.then(pt.Drop), k.serve)
		g.Do(edit("closed")).WantUnknown()
		time.Sleep(time.Minute)
		rollBack(t, g, false, "undone")
		k.wantOpen(t)
	})
	pt.Run(t, "the read goes on if the agent hangs up", editing(""), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		g.Tool.Answer(pt.After(time.Second, k.serve), k.serve)
		answer, hangUp := g.Begin(edit("closed"))
		hangUp()
		answer()
		rollBack(t, g, false, "undone")
		k.wantOpen(t)
	})
	pt.Run(t, "a caller who is revoked during the read sends nothing", editing(""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.After(10*time.Second, pt.OK))
		answer, _ := g.Begin(edit("closed"))
		g.Revoke("agent", "bot")
		answer().WantRefused(call.Revoked)
		wantMethods(t, g, "GET")
	})
	pt.Run(t, "the read is on the record, without the earlier value of a redacted argument", editing("redact: [args.state]"), func(t *testing.T, g *pt.Gateway) {
		k := openTicket(g)
		write := g.Record(g.Do(edit("closed")).WantFresh(200))
		var shown []string
		for record, err := range g.Pipeline().Audit.About(t.Context(), write.Action) {
			pt.Equal(t, "the error", err, nil)
			shown = append(shown, string(record.Side)+" "+string(record.Result))
		}
		if len(shown) != 1 || !strings.HasPrefix(shown[0], `before {"state":`) || strings.Contains(shown[0], "open") {
			t.Errorf("the side calls: %q", shown)
		}
		rollBack(t, g, false, "undone")
		k.wantOpen(t)
	})
}

func TestWriteGoesOnIfItsBeforeFails(t *testing.T) {
	for why, read := range map[string]pt.Handler{
		"no such object":      pt.JSON(404, `{"state":"missing"}`),
		"403 Forbidden":       pt.JSON(403, `{"state":"forbidden"}`),
		"202 Accepted":        pt.JSON(202, `{"state":"loading"}`),
		"could not read":      pt.Hang,
		"broken JSON":         pt.JSON(200, `{"state":"op`),
		"not text":            pt.WithHeader(pt.JSON(200, "\xff\xfe"), "Content-Type", "image/png"),
		"requests.max_stored": pt.JSON(200, `{"state":"`+strings.Repeat("o", 2<<20)+`"}`),
		"no such key: state":  pt.JSON(200, `{}`),
		"masked value":        pt.JSON(200, `{"state":"tgwxx***************"}`),
	} {
		pt.Run(t, why, editing(""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(read, pt.OK)
			g.Do(edit("closed")).WantFresh(200)
			var plan []recovery.Progress
			err := recovery.New(g.Pipeline()).Rollback(t.Context(), recovery.Rollback{Scope: recovery.Scope{Run: "trip"}}, func(p recovery.Progress) { plan = append(plan, p) })
			if err != nil || len(plan) != 1 || plan[0].State != recovery.Irreversible || !strings.Contains(plan[0].Detail, why) {
				t.Errorf("got %+v, %v", plan, err)
			}
			wantMethods(t, g, "GET PATCH")
		})
	}
}

func TestUndoNeverWritesBackWhatTheToolHides(t *testing.T) {
	for shown, want := range map[string]string{
		"********": "irreversible", "sk_live_****1234": "irreversible", "**** **** **** 4242": "irreversible", "••••": "irreversible",
		"postgres://app:***@db/pay": "irreversible", "[REDACTED]": "irreversible", "<hidden>": "irreversible",
		"* * * * *": "undone", "***bold***": "undone", "hidden": "undone", "*.example.com": "undone", "one *** and then two": "undone",
	} {
		pt.Run(t, shown, editing(""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.JSON(200, `{"state":{"key":"`+shown+`"}}`), pt.OK)
			g.Do(edit("closed")).WantFresh(200)
			rollBack(t, g, false, want)
		})
	}
	pt.Run(t, "the edit has written the same stars", editing(""), func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"state":"****"}`), pt.OK)
		g.Do(edit("****")).WantFresh(200)
		rollBack(t, g, false, "undone")
	})
}
