package test

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

const refundsWithUndo = `retries: 0, breaker: {failures: 0}, unlisted: allow, tools: {
	refund: {match: "POST /orders/{order}/refunds", undo: {request: "DELETE /refunds/{{ params.order }}"}}}`

func refundOrder(g *rig.Gateway, order string, headers ...string) rig.Reply {
	return g.Call(http.MethodPost, "/orders/"+order+"/refunds", `{"amount":15}`, headers...)
}

func listedCalls(g *rig.Gateway, flags ...string) []admin.CallDetail {
	return rig.Rows[admin.CallDetail](g, append([]string{"calls", "list"}, flags...)...)
}

// wantListed fails the test unless `calls list` gives exactly these calls, in this order.
func wantListed(t *testing.T, g *rig.Gateway, flags string, want ...rig.Reply) []admin.CallDetail {
	t.Helper()
	rows := listedCalls(g, strings.Fields(flags)...)
	var got, wanted []string
	for _, row := range rows {
		got = append(got, row.ID)
	}
	for _, reply := range want {
		wanted = append(wanted, reply.CallID())
	}
	if fmt.Sprint(got) != fmt.Sprint(wanted) {
		t.Fatalf("calls list %s gives %v, want %v", flags, got, wanted)
	}
	return rows
}

// bothOutputs runs a command that must succeed, and returns what it prints on stdout and on stderr.
func bothOutputs(t *testing.T, g *rig.Gateway, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), rig.CommandBinary(), append(args, "--admin", g.AdminURL, "--token", rig.OperatorToken)...)
	cmd.Dir, cmd.Env = g.Dir, []string{rig.QuickExit}
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("toolgw %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func wantParts(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestCallsAreListedAsTheyStandNow(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: refundsWithUndo})
		undone := refundOrder(g, "ord_17", "Toolgw-Run: r").WantFresh(201)
		other := refundOrder(g, "ord_170").WantFresh(201)
		replay := refundOrder(g, "ord_170").WantReplayOf(other)
		tool.Answer(rig.Drop)
		lost := g.Call(http.MethodPost, "/notes", `{"text":"sorry","about":{"order":"ord_17"}}`).WantProblem(502, "outcome_unknown")

		rows := wantListed(t, g, "--search ord_17", lost, undone)
		rig.Equal(t, "what the row is about", rows[0].Summary, "about.order: ord_17, text: sorry")
		wantListed(t, g, "--search ord_17 --outcome unknown", lost)
		wantListed(t, g, "--search ord_170 --outcome unknown")
		wantListed(t, g, "--search ord_17 --tool api.refund", undone)
		wantListed(t, g, "--tool refund --decision Replayed,duplicate", replay)
		for flags, want := range map[string]string{
			"--decision nope": "is not a decision", "--outcome nope": "is not an outcome", "--search=": "needs a value",
			"--search " + strings.Repeat("x", 300): "256 bytes",
		} {
			_, err := g.Try(append([]string{"calls", "list"}, strings.Fields(flags)...)...)
			wantParts(t, fmt.Sprint(err), want)
		}

		g.Run("calls", "resolve", lost.CallID(), "--done", "--reason", "in the ledger")
		rows = wantListed(t, g, "--search ord_17 --outcome done", lost, undone)
		rig.Equal(t, "what the agent was told", rows[0].RecordedOutcome, call.Unknown)
		for _, outcome := range []string{"unknown", "pending", "not_run", "failed", "undone"} {
			wantListed(t, g, "--outcome "+outcome)
		}
		shown := rig.Rows[admin.CallDetail](g, "calls", "show", lost.CallID())[0]
		rig.Equal(t, "the call", fmt.Sprint(shown.Outcome, " by ", shown.SettledBy, ": ", shown.SettledReason), "done by oncall: in the ledger")

		tool.Answer(rig.Created)
		undo := tryRollback(g, "r", "--reason", "forged").want(t, "undone", "")[0].UndoCall
		rig.Equal(t, "the undo", wantListed(t, g, "--outcome undone", undone)[0].UndoCall, undo)
		wantListed(t, g, "--tool api.refund --outcome done", replay, other)
		wantParts(t, g.Run("calls", "list", "--search", "ord_17"), "/orders/ord_17/refunds", "undone by "+undo)
		wantParts(t, bothOutputs(t, g, "runs", "rollback", "r", "--dry-run"), "1 step undone earlier", "nothing left to undo")
		wantParts(t, g.Run("runs", "list"), "rolled_back", "oncall: forged")
		rig.Equal(t, "the export has it as undone", strings.Contains(g.Run("audit", "export"), `"outcome":"undone"`), false)

		held, release := rig.Held(t)
		tool.Answer(held)
		sent := len(tool.Requests())
		running, _ := g.Begin(http.MethodPost, "/orders/ord_170/refunds", `{"amount":99}`)
		tool.AwaitRequests(sent + 1)
		var outcomes []string
		for row, err := range admin.List[admin.CallDetail](t.Context(), g.Admin(), "/v1/calls", map[string][]string{"search": {"ord_170"}, "limit": {"1"}}) {
			rig.Equal(t, "the error", err, nil)
			outcomes = append(outcomes, string(row.Outcome))
		}
		rig.Equal(t, "a search, a row at a time", strings.Join(outcomes, " "), "pending done done")
		release()
		rig.Receive(t, "the answer", running)
	})
}

func TestARunWithASecretInItsIDGoesByItsHandle(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: refundsWithUndo})
		// The ids of these runs look the same once they are redacted.
		secret, lookalike := "sk_"+"live_4eC39HqLyjWDarjtT1zdp7dc", "sk_"+"live_9fD41JrMzkXEbskuU2aep7dc"
		first := refundOrder(g, "ord_1", "Toolgw-Run: job "+secret).WantFresh(201)
		refundOrder(g, "ord_2", "Toolgw-Run: job "+lookalike).WantFresh(201)
		handle := rig.Rows[recovery.Run](g, "runs", "list")[1].Handle
		rig.Equal(t, "the handle of its call", rig.Rows[admin.CallDetail](g, "calls", "show", first.CallID())[0].RunHandle, handle)
		wantListed(t, g, "--run "+handle, first)
		rig.Equal(t, "the calls under its whole id", len(listedCalls(g, "--run", "job "+secret)), 1)

		var seen string
		for _, command := range []string{"runs show", "runs export", "runs rollback --dry-run", "runs rollback"} {
			out := bothOutputs(t, g, append(strings.Fields(command), handle)...)
			wantParts(t, out, "/orders/ord_1/refunds")
			seen += out
		}
		rig.Equal(t, "the undo", tool.Requests()[2].URI, "/refunds/ord_1")
		rig.Equal(t, "the handle of the undo", listedCalls(g)[0].RunHandle, handle)
		refundOrder(g, "ord_3", "Toolgw-Run: job "+secret).WantProblem(403, "revoked")
		refundOrder(g, "ord_3", "Toolgw-Run: job "+lookalike).WantFresh(201)

		revocations := bothOutputs(t, g, "revocations")
		wantParts(t, revocations, handle)
		seen += revocations + bothOutputs(t, g, "restore", "run", handle)
		refundOrder(g, "ord_4", "Toolgw-Run: job "+secret).WantFresh(201)
		seen += bothOutputs(t, g, "revoke", "run", handle)
		refundOrder(g, "ord_5", "Toolgw-Run: job "+secret).WantProblem(403, "revoked")
		g.Run("revoke", "all")
		stillRevoked := bothOutputs(t, g, "restore", "all")
		wantParts(t, stillRevoked, "Still revoked: run job ")
		seen += stillRevoked + g.Run("runs", "list") + g.Run("audit", "export") + g.Log()
		rig.Equal(t, "the secret is shown", strings.Contains(seen, secret), false)
		rig.Equal(t, "the runs in a report", rig.Rows[recovery.RunFigures](g, "runs", "report")[0].Runs, 2)

		// An agent may name its run as those are shown.
		shown := rig.Rows[recovery.Run](g, "runs", "list")[0].ID
		imitation := refundOrder(g, "ord_6", "Toolgw-Run: "+shown).WantFresh(201)
		handle = rig.Rows[recovery.Run](g, "runs", "list")[0].Handle
		wantListed(t, g, "--run "+handle, imitation)
		wantParts(t, bothOutputs(t, g, "runs", "rollback", handle), "/orders/ord_6/refunds")
	})
}

func TestARollbackWhoseGatewayDiedIsSeenAsSuch(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		tool := rig.NewTool(t, nil)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: refundsWithUndo})
		refundOrder(g, "ord_1", "Toolgw-Run: r").WantFresh(201)
		never, _ := rig.Held(t)
		tool.Answer(never)
		ended := beginRollback(g, "r")
		tool.AwaitRequests(2)
		g.Crash()
		rig.Receive(t, "the rollback", ended).want(t, "", "cut short")
		rig.Until(t, "the run shows that, and its undo in doubt", func() bool {
			return rig.Rows[recovery.Run](g, "runs", "list")[0].State == recovery.RunRollbackInterrupted &&
				rig.Rows[recovery.JournalStep](g, "runs", "show", "r")[0].Undo == recovery.MarkUnknown
		})
		wantParts(t, g.Run("runs", "show", "r"), "A rollback will stop there", "rollback_interrupted")
	})
}

func TestOperatorsAreToldWhilePostgresIsAway(t *testing.T) {
	t.Parallel()
	store, tool := rig.History(t), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Upstream: refundsWithUndo})
	isAway := func() bool {
		status, err := admin.Get[admin.StoreStatus](t.Context(), g.Admin(), "/v1/store")
		rig.Equal(t, "the error", err, nil)
		return status.HistoryAway
	}
	done := refundOrder(g, "ord_17", "Toolgw-Run: r").WantFresh(201)
	rig.Until(t, "PostgreSQL can be read", func() bool { return !isAway() })
	store.Postgres.Kill()
	tool.Answer(rig.Drop)
	lost := refundOrder(g, "ord_18").WantProblem(502, "outcome_unknown")
	rig.Equal(t, "PostgreSQL is away", isAway(), true)

	wantParts(t, bothOutputs(t, g, "calls", "list", "--search", "ord_18"), lost.CallID(), "incomplete", "PostgreSQL")
	for _, command := range []string{"calls list --search ord_17 --strict", "calls show call_none", "runs list", "runs show r", "runs export r", "runs rollback r"} {
		_, err := g.Try(strings.Fields(command)...)
		wantParts(t, fmt.Sprint(command, ": ", err), "PostgreSQL")
	}
	refundOrder(g, "ord_19", "Toolgw-Run: r").WantProblem(403, "revoked")
	wantListed(t, g, "--outcome unknown", lost)
	g.Run("calls", "show", lost.CallID())
	g.Run("calls", "resolve", lost.CallID(), "--done")
	wantListed(t, g, "--search ord_18 --outcome done", lost)

	store.Postgres.Restart()
	tool.Answer(rig.Created)
	rig.Until(t, "the search is complete", func() bool {
		_, err := g.Try("calls", "list", "--search", "ord_17", "--strict")
		return err == nil
	})
	rig.Equal(t, "the run's state", rig.Rows[recovery.Run](g, "runs", "list")[0].State, recovery.RunRollbackStopped)
	tryRollback(g, "r").want(t, "undone", "")
	wantListed(t, g, "--search ord_17 --outcome undone", done)
}
