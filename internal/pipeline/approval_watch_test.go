package pipeline_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

var (
	watching  = pt.Config{Upstream: `retries: 0, hold: 1ms, tools: {send: {match: "POST /drafts/{id}", approval: {watch: {request: "GET /drafts/{{ params.id }}"}}}}`}
	sendDraft = pt.Request{Target: "POST /drafts/7", Body: "{}"}
)

// draft is an object with an ETag. It counts the times that it is sent.
type draft struct {
	version, sent atomic.Int32
	// editAfterRead has somebody edit it just after the next read.
	editAfterRead atomic.Bool
}

func newDraft(g *pt.Gateway) *draft {
	d := &draft{}
	g.Tool.Answer(d.serve)
	return d
}

func (d *draft) serve(ctx context.Context, sent pt.Sent) call.Result {
	version := d.version.Load()
	etag := fmt.Sprintf(`"v%d"`, version)
	switch {
	case sent.Target == "GET /drafts/7":
		if d.editAfterRead.Swap(false) {
			d.version.Add(1)
		}
		body := fmt.Sprintf(`{"text":"version %d","read_by":%q}`, version, sent.Header.Get("X-Api-Key"))
		return pt.WithHeader(pt.JSON(200, body), "Etag", etag)(ctx, sent)
	case sent.Attempt.IfMatch != "" && sent.Attempt.IfMatch != etag:
		return pt.Status(412)(ctx, sent)
	default:
		d.sent.Add(1)
		return pt.OK(ctx, sent)
	}
}

func TestApprovalOfAWatchedObject(t *testing.T) {
	pt.Run(t, "a draft that has changed is asked for anew", watching, func(t *testing.T, g *pt.Gateway) {
		d := newDraft(g)
		id := g.Approve(g.Do(sendDraft))
		d.version.Add(1)
		reply := g.Do(sendDraft)
		_, shown := g.Approval(wantAskedAnew(t, reply, id))
		wantText(t, "the draft", string(shown.Watched), "version 1")
		wantText(t, "the draft before", string(shown.WatchedBefore), "version 0")
		wantState(t, g, id, approval.Outdated)
		g.Approve(reply)
		first := g.Do(sendDraft).WantFresh(200)
		d.version.Add(1)
		g.Do(sendDraft).WantReplayOf(first)
		pt.Equal(t, "the times that it was sent", d.sent.Load(), 1)
	})
	pt.Run(t, "If-Match catches a change after the last read", watching, func(t *testing.T, g *pt.Gateway) {
		d := newDraft(g)
		id := g.Approve(g.Do(sendDraft))
		d.editAfterRead.Store(true)
		g.Do(sendDraft).WantFresh(412)
		wantAskedAnew(t, g.Do(sendDraft), id)
		pt.Equal(t, "the times that it was sent", d.sent.Load(), 0)
	})
	pt.Run(t, "a denial stands until the draft changes", watching, func(t *testing.T, g *pt.Gateway) {
		d := newDraft(g)
		id := askedFor(g.Do(sendDraft))
		pt.Equal(t, "denying", g.Decide(id, approval.Denied, ""), nil)
		g.Do(sendDraft).WantRefused(call.ApprovalDenied)
		d.version.Add(1)
		wantAskedAnew(t, g.Do(sendDraft), id)
		pt.Equal(t, "the times that it was sent", d.sent.Load(), 0)
	})
	pt.Run(t, "a draft that cannot be read is not sent", watching, func(t *testing.T, g *pt.Gateway) {
		d := newDraft(g)
		g.Approve(g.Do(sendDraft))
		g.Tool.Answer(pt.Status(500), pt.Status(404), d.serve)
		g.Do(sendDraft).WantRefused(call.Unavailable)
		g.Do(sendDraft).WantRefused(call.Denied)
		g.Do(sendDraft).WantFresh(200)
		pt.Equal(t, "the times that it was sent", d.sent.Load(), 1)
	})
	pt.Run(t, "the operator sees no secret", watching, func(t *testing.T, g *pt.Gateway) {
		newDraft(g)
		request := withHeader(saying(sendDraft, `{"to":"ann","password":"swordfish-1234"}`), "X-Api-Key", "forwarded-to-the-tool")
		_, content := g.Approval(askedFor(g.Do(request)))
		shown := fmt.Sprintf("%s %s %s", content.Args, content.Headers, content.Watched)
		wantText(t, "the request", shown, "ann", "version 0")
		wantNoSecret(t, "the request", shown, "swordfish-1234", "forwarded-to-the-tool")
	})
	pt.Run(t, "an equal call that loses the approval asks for no other", watching, func(t *testing.T, g *pt.Gateway) {
		d := newDraft(g)
		g.Approve(g.Do(sendDraft))
		g.Tool.Answer(pt.After(time.Second, pt.OK), d.serve) // the slow read finds another draft, as it would after the sending
		loser, _ := g.Begin(keyed(sendDraft, "k"))
		first := g.Do(sendDraft).WantFresh(200)
		loser().WantRefused(call.InProgress)
		g.Do(keyed(sendDraft, "k")).WantReplayOf(first)
		pt.Equal(t, "the times that it was sent", d.sent.Load(), 1)
	})
}
