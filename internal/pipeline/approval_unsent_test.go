package pipeline_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/store"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestWhatTheAgentHasToSendAgain(t *testing.T) {
	for why, request := range map[string]pt.Request{"credential": withHeader(pay, "Authorization", "Bearer the-agents-own"), "read": {Target: "GET /pay"}} {
		pt.Run(t, why, sending("", ""), func(t *testing.T, g *pt.Gateway) {
			asked := g.Do(request)
			wantText(t, "the detail", asked.Problem.Detail, why, "send exactly the same call again: it will then run once")
			wantLeftToAgent(t, g, g.Approve(asked), why)
			time.Sleep(time.Minute)
			g.Tool.WantSent(0)
			g.Do(request).WantFresh(200)
		})
	}
	plain := pt.Config{Upstream: "hold: 1ms, tools: {pay: {match: /pay, approval: {}}}"}
	for name, configs := range map[string][2]pt.Config{"send is turned on": {plain, sending("", "")}, "send is turned off": {sending("", ""), plain}} {
		pt.Run(t, name, configs[0], func(t *testing.T, g *pt.Gateway) {
			askedFor(g.Do(pay))
			g.Reload(configs[1])
			listed, _, _ := g.Pipeline().Reviews().List(t.Context(), approval.Pending, store.Cursor{}, 1)
			pt.Equal(t, "send in the list", listed[0].Send, false)
			asked := g.Do(pay)
			wantText(t, "the detail", asked.Problem.Detail, "it will then run once")
			g.Approve(asked)
			wantPaid(t, g, 0)
			g.Do(pay).WantFresh(200)
		})
	}
	for name, next := range map[string]pt.Config{"send is turned off": plain, "approval is turned off": {}, "the upstream is only observed": {Top: "mode: observe", Upstream: sending("", "").Upstream}} {
		pt.Run(t, name+" while the tool is away", sending("", ""), func(t *testing.T, g *pt.Gateway) {
			g.Tool.Answer(pt.Unreachable, pt.OK)
			id := g.Approve(g.Do(pay))
			g.Tool.WantSent(1)
			g.Reload(next)
			wantPaid(t, g, 1)
			wantLeftToAgent(t, g, id, "config")
			g.Do(pay).WantFresh(200)
		})
	}
	pt.Run(t, "an equal call went without approval", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(pay))
		g.Reload(sending("when: args.amount > 1000", ""))
		g.Do(pay).WantFresh(200)
		time.Sleep(time.Hour)
		g.Reload(sending("", ""))
		pt.Equal(t, "approving", g.Decide(id, approval.Approved, ""), nil)
		wantPaid(t, g, 1)
		wantLeftToAgent(t, g, id, "without approval")
	})
}

func TestAStoredCallLivesNoLongerThanItsRequest(t *testing.T) {
	for name, end := range map[string]func(g *pt.Gateway, id string) error{
		"sent":    func(g *pt.Gateway, id string) error { return g.Decide(id, approval.Approved, "") },
		"denied":  func(g *pt.Gateway, id string) error { return g.Decide(id, approval.Denied, "") },
		"expired": func(*pt.Gateway, string) error { time.Sleep(10 * time.Minute); return nil },
	} {
		pt.Run(t, name, sending("expires: 10m", ""), func(t *testing.T, g *pt.Gateway) {
			approvals := g.Pipeline().Approvals
			request, err := approvals.Load(t.Context(), askedFor(g.Do(pay)))
			pt.Equal(t, "loading", err, nil)
			isStored := func() bool {
				stored, err := approvals.Sends.Call(t.Context(), request)
				pt.Equal(t, "reading", err, nil)
				return stored != nil
			}
			pt.Equal(t, "it is stored", isStored(), true)
			pt.Equal(t, "ending it", end(g, request.ID), nil)
			time.Sleep(time.Second)
			pt.Equal(t, "it is still stored", isStored(), false)
		})
	}
}

func TestACallIsSentExactlyIfItsApprovalIsStored(t *testing.T) {
	// decideAfter approves a request, and calls before ahead of the decision's first swap.
	decideAfter := func(t *testing.T, g *pt.Gateway, id string, before func() error) error {
		first := true
		_, err := g.Pipeline().Reviews().Decide(t.Context(), id, approval.Approval, config.Operator{Name: "slow"}, "",
			func(ctx context.Context, writes ...store.Write) ([]store.Result, error) {
				if first {
					first = false
					if err := before(); err != nil {
						return nil, err
					}
				}
				return g.Memory().Commit(ctx, store.Batch{Writes: writes})
			})
		return err
	}
	pt.Run(t, "a denial is quicker", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		id := askedFor(g.Do(pay))
		err := decideAfter(t, g, id, func() error { return g.Decide(id, approval.Denied, "") })
		pt.Equal(t, "the approval fails", errors.Is(err, approval.ErrCannotDecide), true)
		wantPaid(t, g, 0)
	})
	pt.Run(t, "the decision is slower than its delivery", sending("", ""), func(t *testing.T, g *pt.Gateway) {
		pt.Equal(t, "approving", decideAfter(t, g, askedFor(g.Do(pay)), func() error { wantPaid(t, g, 0); return nil }), nil)
		wantPaid(t, g, 1)
	})
	for _, fault := range pt.Faults {
		for _, prefix := range []string{"deliver", "approval/", "action/"} {
			for n := 1; n <= 3; n++ {
				pt.Run(t, fmt.Sprint("write ", n, " of ", prefix, " is ", fault), sending("", ""), func(t *testing.T, g *pt.Gateway) {
					id := askedFor(g.Do(pay))
					g.FailAt(n, prefix, fault)
					_ = g.Decide(id, approval.Approved, "")
					time.Sleep(5 * time.Minute)
					if request, _ := g.Approval(id); request.State == approval.Pending {
						wantPaid(t, g, 0)
						pt.Equal(t, "approving again", g.Decide(id, approval.Approved, ""), nil)
					}
					wantPaid(t, g, 1)
					wantState(t, g, id, approval.Used)
				})
			}
		}
	}
}
