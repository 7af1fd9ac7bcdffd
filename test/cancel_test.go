package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/test/rig"
)

// busyDesk is a gateway in front of a tool that says to wait until it is opened.
type busyDesk struct {
	*rig.Gateway
	t    *testing.T
	tool *rig.Tool
	// operator is where commands go: another replica on Redis.
	operator *rig.Gateway
	open     atomic.Pointer[rig.Handler]
	done     atomic.Int64
}

func newBusyDesk(t *testing.T, store rig.Store) *busyDesk {
	d := &busyDesk{t: t}
	d.tool = rig.NewTool(t, func(w http.ResponseWriter, r *http.Request, entry rig.Request) {
		handler := d.open.Load()
		if handler == nil {
			rig.JSON(http.StatusTooManyRequests, `{}`)(w, r, entry)
			return
		}
		d.done.Add(1)
		(*handler)(w, r, entry)
	})
	config := rig.Config{Store: store, URL: d.tool.URL, Upstream: `retries: 0, hold: 10ms, tools: {
		mail: {match: POST /mail, queue: {for: 1h}, undo: {request: "DELETE /mail/{{ result.id }}"}},
		pay: {match: POST /pay, approval: {send: true}},
		wait: {match: POST /wait, hold: 1m, approval: {send: true}},
		ask: {match: POST /ask, approval: {}}}`}
	d.Gateway = rig.Start(t, config)
	if d.operator = d.Gateway; store.Redis != nil {
		d.operator = rig.Start(t, config)
	}
	return d
}

func (d *busyDesk) answer(handler rig.Handler) { d.open.Store(&handler) }

func (d *busyDesk) queue(run string, n int) (callID string) {
	d.t.Helper()
	return d.Call("POST", "/mail", fmt.Sprintf(`{"n":%d}`, n), "Toolgw-Run: "+run).WantProblem(409, "queued").CallID()
}

func (d *busyDesk) show(id string) admin.CallDetail {
	return rig.Rows[admin.CallDetail](d.operator, "calls", "show", id)[0]
}

func (d *busyDesk) wantListed(want string, flags ...string) {
	d.t.Helper()
	var ids []string
	for _, row := range rig.Rows[admin.Resolution](d.operator, append([]string{"calls", "list"}, flags...)...) {
		ids = append(ids, row.ID)
	}
	rig.Equal(d.t, fmt.Sprint("the list with ", flags), strings.Join(ids, " "), want)
}

func (d *busyDesk) wantNoCancel(id, why string) {
	d.t.Helper()
	if out, err := d.operator.Try("calls", "cancel", id); err == nil || !strings.Contains(err.Error(), why) {
		d.t.Errorf("cancelling %s: got %q and %v, want an error with %q", id, out, err, why)
	}
}

func TestCancel(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		d := newBusyDesk(t, store)
		first, second, third := d.queue("r", 1), d.queue("r", 2), d.queue("r", 3)
		retry := d.queue("r", 2)
		d.wantListed(first+" "+second+" "+third, "--queued", "--run", "r")
		d.wantListed("", "--queued", "--agent", "another")
		wantText(t, "the table", d.operator.Run("calls", "list", "--queued"), "says to wait")

		wantText(t, "the answer", d.operator.Run("calls", "cancel", retry, "--reason", "sent by post"), "cancelled "+second)
		d.operator.Run("calls", "cancel", second)
		rig.Equal(t, "the cancelled call's outcome", d.show(second).Outcome, call.NotRun)
		rig.Equal(t, "who cancelled it", d.show(retry).Kept.CancelledBy, "oncall")
		d.wantListed(first+" "+third, "--queued")
		rig.Equal(t, "the calls that did not run", len(rig.Rows[admin.CallDetail](d.operator, "calls", "list", "--outcome", "not_run")), 2)

		hold, release := rig.Held(t)
		defer release()
		d.answer(hold)
		rig.Until(t, "the first is with its tool", func() bool { return d.done.Load() == 1 })
		d.wantNoCancel(first, "being sent just now")
		d.wantListed(d.showSending()+" "+third, "--outcome", "pending")
		release()
		rig.Until(t, "the third is delivered", func() bool { return d.show(third).Outcome == call.Done })
		rig.Equal(t, "the mails", d.done.Load(), 2)
		d.wantListed("", "--outcome", "pending")

		d.wantNoCancel(first, "sent already")
		d.wantNoCancel(d.show(first).Kept.SentBy, "sent already")
		d.wantNoCancel(d.Call("POST", "/mail", `{"n":4}`).WantFresh(201).CallID(), "not queued")
		d.wantNoCancel(d.Call("POST", "/ask", `{}`).WantProblem(428, "approval_pending").CallID(), "toolgw approvals deny apr_")
		d.wantNoCancel("call_nothing", "there is no call")
		d.wantNoCancel("apr_nothing", "there is no request")

		tryRollback(d.operator, "r").want(t, "undone undone", "")
		rig.Equal(t, "the mails and the undos", d.done.Load(), 5)
		file := d.operator.Run("runs", "export", "r")
		for _, text := range []string{`"decision":"queued"`, `"command":"cancel"`, "sent by post", d.show(first).Kept.SentBy} {
			wantText(t, "the case file", file, text)
		}
	})
}

// showSending returns the id of the one call that is running, and checks that a page of one leads on to the queue.
func (d *busyDesk) showSending() string {
	d.t.Helper()
	page, err := admin.Get[admin.Page[admin.CallDetail]](d.t.Context(), d.operator.Admin(), "/v1/calls?outcome=pending&limit=1")
	if err != nil || len(page.Items) != 1 || page.Next == "" {
		d.t.Fatalf("got %+v and %v", page, err)
	}
	return page.Items[0].ID
}

func TestCancelAnApprovedCall(t *testing.T) {
	t.Parallel()
	d := newBusyDesk(t, rig.Store{})
	for _, body := range []string{`"by the call's id"`, `"by the approval's id"`} {
		asked := d.Call("POST", "/pay", body).WantProblem(428, "approval_pending")
		d.Run("approvals", "approve", asked.Problem.ApprovalID)
		d.wantListed(asked.CallID(), "--queued")
		if strings.Contains(body, "call") {
			d.Run("calls", "cancel", asked.CallID())
		} else {
			d.Run("calls", "cancel", asked.Problem.ApprovalID)
		}
		d.wantListed("", "--queued")
		d.Call("POST", "/pay", body).WantProblem(403, "approval_denied")
	}
	d.answer(rig.Created)
	asked := d.Call("POST", "/pay", `"in time"`).WantProblem(428, "approval_pending")
	d.Run("approvals", "approve", asked.Problem.ApprovalID)
	rig.Until(t, "it is delivered", func() bool { return d.show(asked.CallID()).Outcome == call.Done })
	d.wantNoCancel(asked.Problem.ApprovalID, "sent already")
	rig.Equal(t, "the payments", d.done.Load(), 1)
}

func TestCancelFailsWhileAnAgentUsesItsApproval(t *testing.T) {
	t.Parallel()
	d := newBusyDesk(t, rig.Store{})
	hold, release := rig.Held(t)
	defer release()
	d.answer(hold)
	reply, _ := d.Begin("POST", "/wait", `{}`)
	var requests []admin.Resolution
	rig.Until(t, "it has asked", func() bool {
		requests = rig.Rows[admin.Resolution](d.Gateway, "approvals", "list")
		return len(requests) == 1
	})
	d.Run("approvals", "approve", requests[0].ID)
	d.tool.AwaitRequests(1)
	d.wantNoCancel(requests[0].ID, "cannot be cancelled")
	release()
	rig.Equal(t, "the agent's status", rig.Receive(t, "the answer", reply).Status, 201)
	d.tool.WantEffects(1)
}

func TestRollbackCancelsQueuedWrites(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		d := newBusyDesk(t, store)
		d.queue("r", 1)
		d.queue("r", 2)
		tryRollback(d.operator, "--dry-run", "r").want(t, "would_cancel would_cancel", "")
		tryRollback(d.operator, "r").want(t, "cancelled cancelled", "")
		d.operator.Run("restore", "run", "r")

		last := d.queue("r", 3) // it would go after the others
		d.answer(rig.Created)
		rig.Until(t, "the last is delivered", func() bool { return d.show(last).Outcome == call.Done })
		rig.Equal(t, "the mails", d.done.Load(), 1)
	})
}
