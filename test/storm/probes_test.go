package storm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// probePrefix begins the name of a call that only asks the gateway something. The tool refuses such
// a call, and the history leaves it out.
const probePrefix = "probe"

// readHolds returns an event for each hold that an action has needed. It sees them from outside: an
// operator lists the approvals that are used, and an agent runs into the locks and the limits.
func (s *storm) readHolds(ctx context.Context, client *admin.Client) ([]event, error) {
	used, err := s.usedApprovals(ctx, client)
	if err != nil {
		return nil, err
	}
	neededBy := map[hold]*action{}
	for _, a := range s.actions {
		for _, h := range a.needs() {
			neededBy[h] = a
		}
	}
	var mu sync.Mutex
	var events []event
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.workers)
	for h, a := range neededBy {
		group.Go(func() (err error) {
			count := used[a.name]
			if h.Kind != approval {
				count, err = s.probe(ctx, h, a)
			}
			mu.Lock()
			defer mu.Unlock()
			events = append(events, event{Type: held, Hold: h, Count: count})
			return err
		})
	}
	err = group.Wait()
	return events, err
}

// usedApprovals counts them by action.
func (s *storm) usedApprovals(ctx context.Context, client *admin.Client) (used map[string]int, err error) {
	type request struct {
		ID string `json:"id"`
	}
	err = keepTrying(ctx, "listing approvals", func(ctx context.Context) error {
		used = map[string]int{}
		for r, err := range admin.List[request](ctx, client, "/v1/approvals", url.Values{"state": {"used"}}) {
			if err != nil {
				return err
			}
			used[s.approvals[r.ID]]++
		}
		return nil
	})
	return used, err
}

var budgetLeft = regexp.MustCompile(`and (\d+) is left`)

// probe asks for an action's lock, or for the whole of its budget, and returns how much of that is taken.
func (s *storm) probe(ctx context.Context, h hold, a *action) (taken int, err error) {
	g := s.gateways[0]
	p := &action{token: a.token, upstream: unreachable, tool: move, object: a.object}
	if h.Kind == charge {
		p.upstream, p.tool, p.object, p.amount = a.upstream, a.tool, "", g.config.Budget()
	}
	err = keepTrying(ctx, fmt.Sprint("probing ", h), func(ctx context.Context) (err error) {
		p.name = fmt.Sprint(probePrefix, s.probes.Add(1))
		e := s.send(ctx, p, g, patience)
		switch left := budgetLeft.FindStringSubmatch(e.detail); {
		case e.Code == call.Locked:
			taken = 1
		case left != nil:
			taken, err = strconv.Atoi(left[1])
			taken = p.amount - taken
		case e.Outcome == call.Failed, e.Code == call.UpstreamUnreachable, e.Code == call.CircuitOpen:
			taken = 0 // it has passed the gates
		default:
			err = fmt.Errorf("its outcome is %q: %s%s", e.Outcome, e.detail, e.Error)
		}
		return err
	})
	return taken, err
}

// readLoss asks each gateway that is running whether the store has lost data. Nobody accepts a loss,
// so one that was reported at any time still shows.
func (s *storm) readLoss(ctx context.Context) {
	for _, g := range s.gateways {
		lost, err := g.gauge(ctx, "toolgw_store_lost")
		if errors.Is(err, errDown) {
			continue
		}
		e := event{Type: gauged, Gateway: g.name, Count: lost}
		if err != nil {
			e.Error = err.Error()
		}
		s.history.add(e)
	}
}

func (g *gateway) gauge(ctx context.Context, name string) (int, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	client, err := g.admin()
	if err != nil {
		return 0, err
	}
	body, err := client.Stream(ctx, http.MethodGet, "/metrics", nil)
	if err != nil {
		return 0, err
	}
	defer body.Close()
	metrics, err := io.ReadAll(body)
	found := regexp.MustCompile(`(?m)^` + name + ` (\d+)$`).FindSubmatch(metrics)
	if found == nil {
		return 0, errors.Join(errors.New("its metrics do not say"), err)
	}
	return strconv.Atoi(string(found[1]))
}
