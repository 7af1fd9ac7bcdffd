package approval

import (
	"context"
	"errors"
	"slices"

	"github.com/toolgw/toolgw/internal/store"
)

// ErrTooMany means that an agent has as many pending requests as it may.
var ErrTooMany = errors.New("the agent has too many pending approvals")

// makeRoom reserves a place for a request among its agent's pending ones, until release is
// called. It also counts the requests that this gateway is still storing, so a burst cannot pass
// the cap. With several gateways the count can briefly exceed it.
func (a *Approvals) makeRoom(ctx context.Context, t *Ticket, maxPending int) (release func(), _ error) {
	others, own := map[string]bool{}, ticketKey(t.ID)
	a.mu.Lock()
	for _, earlier := range a.asking[t.Agent] {
		others[earlier] = true
	}
	a.asking[t.Agent] = append(a.asking[t.Agent], own)
	a.mu.Unlock()
	release = func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		i := slices.Index(a.asking[t.Agent], own)
		a.asking[t.Agent] = slices.Delete(a.asking[t.Agent], i, i+1)
		if len(a.asking[t.Agent]) == 0 {
			delete(a.asking, t.Agent)
		}
	}

	pending, err := a.store.Range(ctx, a.agentIndex(t.Agent), store.Page{After: store.Cursor{Score: t.Created.UnixMicro()}, Limit: maxPending})
	isStored := false
	for _, m := range pending {
		others[m.Key], isStored = true, isStored || m.Key == own
	}
	delete(others, own)
	if err == nil && !isStored && len(others) >= maxPending {
		err = ErrTooMany
	}
	if err != nil {
		release()
		return nil, err
	}
	return release, nil
}
