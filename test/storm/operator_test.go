package storm

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

// revoke revokes one of the busy agents, and later restores it. In between, that agent asks
// every gateway for a stored answer and for a new write.
func (s *storm) revoke(ctx context.Context, f fault) error {
	slot := f.random.IntN(len(s.agents))
	agent := s.agents[slot]
	old, fresh := s.newAction(agent), s.newAction(agent)
	if err := s.callUntilSettled(ctx, old); err != nil {
		return err
	}
	if err := s.command(ctx, f, "revoke", agent); err != nil {
		return err
	}
	began := s.history.now()
	for _, a := range []*action{old, fresh} {
		for _, g := range s.gateways {
			s.call(ctx, a, g, lease/2)
		}
	}
	time.Sleep(f.upTo(lease / 2))
	s.history.add(event{Type: revoked, Begin: began, Agent: agent})
	if err := s.command(ctx, f, "restore", agent); err != nil {
		return err
	}
	// A restore that seemed to fail may still take effect later, and would undo a second
	// revocation. So the agent is replaced by one with a new name.
	s.mu.Lock()
	s.agents[slot] = fmt.Sprintf("agent-%d-%d", slot, len(s.actions))
	s.mu.Unlock()
	return s.callUntilSettled(ctx, fresh)
}

func (s *storm) command(ctx context.Context, f fault, verb, agent string) error {
	already := 0
	if verb == "restore" {
		already = http.StatusNotFound
	}
	return post(ctx, s, f.gateway, "/v1/"+verb, admin.RevokeRequest{Kind: "agent", Name: agent}, already)
}

func (s *storm) approve(ctx context.Context, a *action, id string) error {
	s.mu.Lock()
	s.approvals[id] = a.name
	s.mu.Unlock()
	return post(ctx, s, a.random.IntN(len(s.gateways)), "/v1/approvals/"+id+"/approve", admin.DecideRequest{}, http.StatusConflict)
}

// post tries one gateway after another, as an operator would. already is the status of the refusal
// which shows that an earlier try has worked.
func post[Body any](ctx context.Context, s *storm, gateway int, path string, body Body, already int) error {
	return keepTrying(ctx, path, func(ctx context.Context) error {
		gateway++
		client, err := s.gateways[gateway%len(s.gateways)].admin()
		if err == nil {
			_, err = admin.Post[struct{}](ctx, client, path, body)
		}
		if refusal, ok := errors.AsType[*admin.Error](err); ok && refusal.Status == already {
			return nil
		}
		return err
	})
}
