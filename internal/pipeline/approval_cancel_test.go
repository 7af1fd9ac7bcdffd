package pipeline_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

// approveUnsent approves a request of pay whose delivery has to wait before its first try, so that its agent can
// use the approval first. An earlier delivery has found the tool away, and is cancelled.
func approveUnsent(t *testing.T, g *pt.Gateway) (asked pt.Reply, tool *outage) {
	t.Helper()
	tool = away(g)
	earlier, asked := g.Do(saying(pay, `{"amount":1}`)), g.Do(pay)
	g.Approve(earlier)
	time.Sleep(100 * time.Millisecond)
	pt.Equal(t, "cancelling the earlier one", cancelAsked(t, g, earlier), nil)
	g.Approve(asked)
	pt.Equal(t, "its tries", wantAsked(t, g, asked, delivery.Queued).Tries, 0)
	return asked, tool
}

func cancelAsked(t *testing.T, g *pt.Gateway, asked pt.Reply) error {
	_, err := g.Pipeline().Deliveries.Cancel(t.Context(), asked.CallID, "oncall", "a mistake")
	return err
}

// wantAsked returns the delivery that the approval of a call has made.
func wantAsked(t *testing.T, g *pt.Gateway, asked pt.Reply, state delivery.State) *delivery.Delivery {
	t.Helper()
	time.Sleep(time.Millisecond)
	d, err := g.Pipeline().Deliveries.Get(t.Context(), asked.CallID)
	pt.Equal(t, "reading the delivery", err, nil)
	pt.Equal(t, "the delivery's state ("+d.Detail+")", d.State, state)
	return d
}

func TestCancelWhileTheAgentUsesTheApproval(t *testing.T) {
	pt.Run(t, "its call is done", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		asked, tool := approveUnsent(t, g)
		tool.answer(pt.After(5*time.Second, pt.OK))
		answer, _ := g.Begin(pay)
		notices := g.Notices()
		pt.Equal(t, "it is being sent", errors.Is(cancelAsked(t, g, asked), delivery.ErrSending), true)
		answer().WantFresh(200)
		pt.Equal(t, "it has ended", errors.Is(cancelAsked(t, g, asked), delivery.ErrEnded), true)
		wantAsked(t, g, asked, delivery.Dropped)
		pt.Equal(t, "new notices", g.Notices()-notices, 0)
	})
	pt.Run(t, "its call does not run", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		asked, tool := approveUnsent(t, g)
		tool.answer(pt.After(5*time.Second, pt.Unreachable))
		answer, _ := g.Begin(pay)
		pt.Equal(t, "it is being sent", errors.Is(cancelAsked(t, g, asked), delivery.ErrSending), true)
		answer()
		time.Sleep(time.Millisecond)
		pt.Equal(t, "cancelling", cancelAsked(t, g, asked), nil)
		tool.end(pt.OK)
		g.Do(pay).WantRefused(call.ApprovalDenied)
		tool.want(t, pay.Body)
	})
}

func TestAWithdrawnApprovalCancelsItsDelivery(t *testing.T) {
	pt.Run(t, "denied", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		asked, _ := approveUnsent(t, g)
		notices := g.Notices()
		pt.Equal(t, "denying", g.Decide(askedFor(asked), approval.Denied, "a mistake"), nil)
		pt.Equal(t, "the reason", wantAsked(t, g, asked, delivery.Cancelled).Detail, "a mistake")
		pt.Equal(t, "new notices, of the decision and of the delivery", g.Notices()-notices, 2)
	})
}

func TestAnAgentThatFindsTheToolAwayIsToldOfTheApprovedDelivery(t *testing.T) {
	for name, keys := range map[string]string{"without a queue": "", "with a queue": "queue: {for: 1h}"} {
		pt.Run(t, name+", which is sent", sending("", keys), func(t *testing.T, g *pt.Gateway) {
			asked, tool := approveUnsent(t, g)
			for range 2 {
				pt.Equal(t, "the delivery", g.Delivery(g.Do(pay)).ID, asked.CallID)
			}
			tool.end(pt.OK)
			wantAsked(t, g, asked, delivery.Done)
			pt.Equal(t, "a later call is replayed", g.Do(pay).Replayed, true)
			tool.want(t, pay.Body)
		})
		pt.Run(t, name+", which is cancelled", sending("", keys), func(t *testing.T, g *pt.Gateway) {
			_, tool := approveUnsent(t, g)
			pt.Equal(t, "cancelling", g.Cancel(g.Do(pay)), nil)
			tool.end(pt.OK)
			tool.want(t)
			g.Do(pay).WantRefused(call.ApprovalDenied)
		})
	}
	for _, fault := range pt.Faults {
		for _, prefix := range []string{"deliver", "approval/", "action/"} {
			for n := 1; n <= 3; n++ {
				pt.Run(t, fmt.Sprint("write ", n, " of ", prefix, " is ", fault), sending("", ""), func(t *testing.T, g *pt.Gateway) {
					_, tool := approveUnsent(t, g)
					g.FailAt(n, prefix, fault)
					g.Do(pay)
					tool.end(pt.OK)
					time.Sleep(5 * time.Minute)
					tool.want(t, pay.Body)
				})
			}
		}
	}
}

func TestAnApprovedCallWaitsForALimit(t *testing.T) {
	limited := func(most int) pt.Config {
		return sending("", fmt.Sprintf("limits: [{per: agent, window: 24h, max: %d}]", most))
	}
	for name, free := range map[string]func(*pt.Gateway){
		"until its window has passed": func(*pt.Gateway) { time.Sleep(24 * time.Hour) },
		"until it is raised":          func(g *pt.Gateway) { g.Reload(limited(2)); time.Sleep(time.Hour) },
	} {
		pt.Run(t, name, limited(1), func(t *testing.T, g *pt.Gateway) {
			g.Approve(g.Do(saying(pay, `{"amount":1}`)))
			wantPaid(t, g, 1)
			g.Approve(g.Do(pay))
			time.Sleep(time.Hour)
			g.Do(pay).WantQueued()
			free(g)
			wantPaid(t, g, 2)
		})
	}
}

func TestADeliveryThatAsksAgainIsNotReportedAsGivenUp(t *testing.T) {
	pt.Run(t, "its object has changed", sending(`watch: {request: "GET /draft"}`, ""), func(t *testing.T, g *pt.Gateway) {
		old := pt.JSON(200, `{"text":"old"}`)
		g.Tool.Answer(old, old, pt.JSON(200, `{"text":"new"}`))
		asked := g.Do(pay)
		g.Approve(asked)
		wantAsked(t, g, asked, delivery.Dropped)
		pt.Equal(t, "the notices, of two requests and one decision", g.Notices(), 3)
	})
}
