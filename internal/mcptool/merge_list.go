package mcptool

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcpwire"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
	"github.com/toolgw/toolgw/internal/wire"
)

const (
	// A member has listTime for all its pages, and its fallbacks have listGrace more.
	// Together they stay below the five seconds after which some clients give up.
	listTime  = 3 * time.Second
	listGrace = 500 * time.Millisecond

	metaClashes     = "toolgw/clashes"
	metaUnavailable = "toolgw/unavailable"
)

// offer is what one member has for one caller.
type offer struct {
	config.Member
	roster
	// tools are the definitions that the caller may see, under the member's names.
	tools  []jsontext.Value
	listed bool
}

// listMerged answers tools/list with the tools of all members, in one page.
func (x *exchange) listMerged(ctx context.Context) *reply {
	offers := x.offers(ctx, x.upstream.MCP.Members, false)
	var tools, unavailable []jsontext.Value
	var clashes mcpwire.Object
	for _, o := range offers {
		if !o.listed {
			unavailable = append(unavailable, mcpwire.Quote(o.Upstream.Name))
		}
		for _, raw := range o.tools {
			definition, _ := mcpwire.ParseObject(raw)
			name := o.Prefix + definition.Text("name")
			if others := owners(offers, name); len(others) < 2 {
				tools = append(tools, definition.With("name", mcpwire.Quote(name)).JSON())
			} else if clashes.Get(name) == nil {
				clashes = append(clashes, mcpwire.Member{Name: name, Value: mcpwire.Quote(x.clash(name, others))})
			}
		}
	}
	// A client would keep an empty list for good.
	if len(unavailable) == len(offers) {
		return localReply(http.StatusOK, mcpwire.Failure(x.message.ID, refusedCode, "None of the servers behind this one listed its tools. Try again later.", nil))
	}
	page := mcpwire.Object{{Name: "tools", Value: mcpwire.List(tools...)}}
	if clashes != nil {
		page = page.WithMeta(metaClashes, clashes.JSON())
	}
	if unavailable != nil {
		page = page.WithMeta(metaUnavailable, mcpwire.List(unavailable...))
	}
	return localReply(http.StatusOK, mcpwire.Success(x.message.ID, x.uncached(page).JSON()))
}

// offers asks members for their tools, all at once. With cached, a recent roster
// will do, and the offer then has no definitions.
func (x *exchange) offers(ctx context.Context, members []config.Member, cached bool) []offer {
	offers := make([]offer, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		if known, ok := x.rosters.Get(x.rosterKey(member, x.owner)); ok && cached && time.Now().Before(known.until) {
			offers[i] = offer{Member: member, roster: known}
			continue
		}
		asking.Go(func() { offers[i] = x.ask(ctx, member) })
	}
	asking.Wait()
	return offers
}

// ask takes a tools/list of one member through the pipeline.
func (x *exchange) ask(ctx context.Context, member config.Member) offer {
	l := &listing{exchange: x.exchange(wire.NewCall(x.r, x.upstream, ""), 0, nil), member: member.Upstream}
	l.call.Run, l.session, l.prefix = x.call.Run, x.session, member.Prefix
	var params mcpwire.Object
	for _, name := range []string{mcpwire.MetaVersion, mcpwire.MetaClient, mcpwire.MetaCapabilities} {
		if value := x.message.Params.Object("_meta").Get(name); value != nil {
			params = params.WithMeta(name, value)
		}
	}
	l.message = mcpwire.Request(ownID(), mcpwire.ListTools, params)
	var cancel context.CancelFunc
	l.ctx, cancel = context.WithTimeout(ctx, listTime+listGrace)
	defer cancel()

	o := offer{Member: member}
	if a := x.Do(l.ctx, l.call, l); a.Problem == nil {
		page, _ := mcpwire.ParseObject(a.Response.Body)
		o.tools, o.listed = page.List("tools"), page.Get("tools") != nil && a.Response.Status == http.StatusOK
	}
	if !o.listed {
		o.tools = nil
	}
	o.roster = x.newRoster(ctx, member, l.names, o.tools)
	return o
}

// listing is the pipeline.Target that gets every page of a member's tools.
type listing struct {
	*exchange
	member *config.Upstream
	// names is not nil once the member has listed its tools, hidden ones included.
	names map[string]bool
}

// Describe implements pipeline.Target.
func (l *listing) Describe(c *call.Call) (*config.Tool, *call.Problem) {
	tool := *l.member.MCP.Listing
	tool.Timeout, tool.Retries = min(tool.Timeout, listTime), 0
	l.tool = &tool
	if problem := l.enter(l.member, c); problem != nil {
		return l.tool, problem
	}
	c.Method, c.Effect, c.Key, c.Repeat = mcpwire.ListTools, call.Read, "", ""
	c.Header.Del("Idempotency-Key")
	c.Header.Del("X-Idempotency-Key")
	return l.tool, nil
}

// Send implements pipeline.Target.
func (l *listing) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()
	first := l.message
	defer func() { l.message = first }()

	var tools []jsontext.Value
	var size int64
	for range maxToolPages {
		r, sent, err := l.transmit(clock.Context(), attempt, listener{})
		if err != nil {
			return clock.Failure(err, sent)
		}
		page := r.result()
		if page == nil {
			return l.classify(r, nil)
		}
		if size += int64(len(r.response.Raw)); size > l.Config.Requests.MaxBody {
			return clock.Failure(mcpwire.ErrTooLarge, true)
		}
		tools = append(tools, page.List("tools")...)
		if page.Text("nextCursor") == "" {
			l.message, l.names = first, namesOf(tools)
			all := l.filterTools(ctx, mcpwire.Object{{Name: "tools", Value: mcpwire.List(tools...)}}, attempt.Fallback == "")
			return l.classify(localReply(http.StatusOK, mcpwire.Success(first.ID, all.JSON())), nil)
		}
		l.message = mcpwire.Request(ownID(), mcpwire.ListTools, first.Params.With("cursor", page.Get("nextCursor")))
	}
	return clock.Failure(errors.New("the server lists its tools in too many pages"), true)
}

func namesOf(tools []jsontext.Value) map[string]bool {
	names := make(map[string]bool, len(tools))
	for _, raw := range tools {
		definition, _ := mcpwire.ParseObject(raw)
		names[definition.Text("name")] = true
	}
	return names
}

// clash logs that several members have one name, and returns what to say of it.
func (x *exchange) clash(name string, members []config.Member) string {
	servers := memberNames(members)
	x.log.Warn("a tool's name clashes and is left out; set a prefix in merge",
		"upstream", x.upstream.Name, "tool", x.Redactor.Text(name), "members", servers)
	return fmt.Sprintf("%s each have a tool named %s. An operator has to set a prefix for one of them in the merge of %s.", servers, name, x.upstream.Name)
}

func memberNames(members []config.Member) string {
	var names []string
	for _, member := range members {
		names = append(names, member.Upstream.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " and ")
}
