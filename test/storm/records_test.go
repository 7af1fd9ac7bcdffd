package storm

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/url"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// searchedActions is the size of the sample of actions whose calls are searched for.
const searchedActions = 30

// awaitMove waits until the history has left Redis, and notes what stays behind.
func (s *storm) awaitMove(ctx context.Context) {
	end := event{Type: moved}
	if err := keepTrying(ctx, "the move to PostgreSQL", s.findBacklog); err != nil {
		end.Error = err.Error()
	}
	s.history.add(end)
}

// findBacklog asks the gateways, and looks into Redis too.
func (s *storm) findBacklog(ctx context.Context) error {
	for _, g := range s.gateways {
		for name, want := range map[string]int{"toolgw_history_up": 1, "toolgw_history_lost": 0, "toolgw_history_backlog_records": 0} {
			if got, err := g.gauge(ctx, name); err != nil || got != want {
				return errors.Join(fmt.Errorf("%s has %s %d", g.name, name, got), err)
			}
		}
	}
	for _, server := range s.redis.primaries() {
		// Redis keeps the last entry of each log, and for each kept answer a stub that is shorter than any sealed value.
		for _, left := range []struct {
			pattern, size string
			most          int64
		}{{"l:" + audit.LogPrefix, "xlen", 1}, {"r:resume/answer/", "strlen", 50}} {
			keys, err := server.Client.Keys(ctx, "toolgw:*:"+left.pattern+"*").Result()
			if err != nil {
				return err
			}
			for _, key := range keys {
				if size, err := server.Client.Do(ctx, left.size, key).Int64(); err != nil || size > left.most {
					return errors.Join(fmt.Errorf("%s of %s is %d", left.size, key, size), err)
				}
			}
		}
	}
	return nil
}

// readAudit adds the records of one whole export to the history.
func (s *storm) readAudit(ctx context.Context, client *admin.Client) error {
	var records []record
	err := keepTrying(ctx, "exporting the audit log", func(ctx context.Context) error {
		export, err := client.Stream(ctx, http.MethodGet, "/v1/audit/export", nil)
		if err != nil {
			return err
		}
		defer export.Close()
		records = nil
		return eachLine(export, func(r record) { records = append(records, r) })
	})
	for _, r := range records {
		if r.Seq > 0 { // the other lines are about the export or its chains
			s.history.add(event{Type: exported, Record: r.name(), CallID: r.CallID, Chain: r.Chain, Seq: r.Seq, Action: r.Args.Action, Object: r.Args.Object})
		}
		if r.Type == audit.TypeIntent || r.Attempts > 0 && r.Outcome != call.NotRun {
			s.history.add(r.event(audited))
		}
	}
	return err
}

// searchCalls asks the gateways in turn for the calls of a sample of actions.
func (s *storm) searchCalls(ctx context.Context) {
	for i, n := range rand.New(rand.NewPCG(s.seed, 0)).Perm(len(s.actions))[:searchedActions] {
		e := event{Type: searched, Action: s.actions[n].name}
		err := keepTrying(ctx, "searching", func(ctx context.Context) (err error) {
			e.Found, err = s.gateways[i%len(s.gateways)].search(ctx, e.Action)
			return err
		})
		if err != nil {
			e.Error = err.Error()
		}
		s.history.add(e)
	}
}

// search returns the ids of the calls that have a value. It reads small pages, so that it needs their cursors.
func (g *gateway) search(ctx context.Context, value string) (calls []string, incomplete error) {
	client, err := g.admin()
	if err != nil {
		return nil, err
	}
	client.Incomplete = func(why string) { incomplete = errors.New(why) }
	for r, err := range admin.List[record](ctx, client, "/v1/calls", url.Values{"search": {value}, "limit": {"3"}}) {
		if err != nil {
			return nil, err
		}
		calls = append(calls, r.CallID)
	}
	return calls, incomplete
}
