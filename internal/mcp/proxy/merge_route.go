package proxy

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	rosterLifetime = 30 * 24 * time.Hour
	rosterWait     = time.Second
)

// roster is the names of a member's tools, also those hidden from the caller: a
// refusal at one member must not send the call to another. It is kept in the store
// so that a member keeps its names while it is down, on every replica.
type roster struct {
	names map[string]bool
	// down is set if the member did not answer, and names is what it said before.
	down bool
	// err is set if the store could not tell what that was.
	err   error
	until time.Time
}

// route finds the one member that a name can belong to.
func (x *exchange) route(name string) (config.Member, *call.Problem) {
	var fitting, candidates []config.Member
	for _, member := range x.upstream.MCP.Members {
		if own, ok := strings.CutPrefix(name, member.Prefix); ok && own != "" {
			if fitting = append(fitting, member); !excludes(member.Upstream, own) {
				candidates = append(candidates, member)
			}
		}
	}
	switch {
	case len(candidates) == 1:
		return candidates[0], nil
	case len(candidates) == 0 && len(fitting) > 0:
		return fitting[0], nil // which will deny it
	}
	offers := x.offers(x.ctx, candidates, true)
	if len(owners(offers, name)) == 0 { // the tool may be new
		offers = x.offers(x.ctx, candidates, false)
	}
	return x.choose(name, offers)
}

func (x *exchange) choose(name string, offers []offer) (none config.Member, _ *call.Problem) {
	var down []config.Member
	for _, o := range offers {
		if o.err != nil {
			return none, call.CannotAsk("its store", o.err)
		}
		if o.down {
			down = append(down, o.Member)
		}
	}
	switch found := owners(offers, name); {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		problem := call.Refusef(call.Denied, "This call was not sent, because %s", x.clash(name, found))
		problem.Next = call.AskHuman
		return none, problem
	case len(down) == 1: // no other can have it
		return down[0], nil
	case len(down) > 1:
		return none, call.Refusef(call.UpstreamUnreachable, "This call was not sent, because %s did not list their tools, "+
			"so the gateway cannot tell which has %s. Wait a moment and send the same call again.", memberNames(down), name)
	default:
		x.code = protocol.InvalidParams
		return none, call.Refusef(call.BadRequest, "This call was not sent, because there is no tool named %s. List the tools again.", name)
	}
}

// owners returns the members that have a tool under a merged name.
func owners(offers []offer, name string) []config.Member {
	var members []config.Member
	for _, o := range offers {
		own, ok := strings.CutPrefix(name, o.Prefix)
		configured := o.down && o.Upstream.Tool(own) != o.Upstream.Unlisted
		if ok && (o.names[own] || configured) && !excludes(o.Upstream, own) {
			members = append(members, o.Member)
		}
	}
	return members
}

// excludes reports whether the config keeps a member's tool from everyone.
func excludes(u *config.Upstream, name string) bool {
	return u.DenyUnlisted && !u.Observe && u.Tool(name) == u.Unlisted
}

// rosterKey names what a member listed to a caller, or to anyone if owner is empty.
func (x *exchange) rosterKey(member config.Member, owner string) string {
	return "mcp/roster/" + x.keys.Name(member.Upstream.Name, owner)
}

// newRoster keeps the names that a member has just listed. If there are none because
// it did not answer, it recalls the last, beside those of a stale list.
func (x *exchange) newRoster(ctx context.Context, member config.Member, names map[string]bool, stale []jsontext.Value) roster {
	keys := []string{x.rosterKey(member, x.owner), x.rosterKey(member, "")}
	storeCtx, cancel := context.WithTimeout(ctx, rosterWait)
	defer cancel()
	r := roster{names: names, down: names == nil, until: time.Now().Add(catalogTime)}
	if r.down {
		r.names = namesOf(stale)
		r.err = x.recall(storeCtx, keys, r.names)
	} else if err := x.remember(storeCtx, keys, names); err != nil && ctx.Err() == nil {
		x.log.Warn("the names of a server's tools could not be stored", "upstream", member.Upstream.Name, "error", x.Redactor.Text(err.Error()))
	}
	if r.err == nil && ctx.Err() == nil {
		x.rosters.Add(keys[0], r)
	}
	return r
}

func (s *Server) remember(ctx context.Context, keys []string, names map[string]bool) error {
	var batch store.Batch
	list := slices.Sorted(maps.Keys(names))
	for _, key := range keys {
		batch.Writes = append(batch.Writes, store.Write{
			Key: key, Blind: true, Token: store.NewToken(), TTL: rosterLifetime, Value: keyring.SealValue(s.keys, key, list),
		})
	}
	_, err := s.store.Commit(ctx, batch)
	return err
}

func (s *Server) recall(ctx context.Context, keys []string, names map[string]bool) error {
	records, err := s.store.Get(ctx, keys...)
	for i, record := range records {
		list, _ := keyring.UnsealValue[[]string](s.keys, keys[i], record.Value) // fails if it was never listed
		for _, name := range list {
			names[name] = true
		}
	}
	return err
}
