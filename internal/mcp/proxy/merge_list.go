package proxy

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

const (
	metaClashes     = "toolgw/clashes"
	metaUnavailable = "toolgw/unavailable"
)

// offer is what one member has for one caller.
type offer struct {
	config.Member
	roster
	// tools are the definitions that the caller may see, under the member's names.
	tools        []jsontext.Value
	listed       bool
	instructions string
	// lost is set if the member's part of the agent's session has ended.
	lost bool
}

// listMerged answers tools/list with the tools of all members, in one page.
func (x *exchange) listMerged(ctx context.Context) *reply {
	x.out.keepAlive()
	offers := x.offers(ctx, x.upstream.MCP.Members, false)
	if slices.ContainsFunc(offers, func(o offer) bool { return o.lost }) {
		return localReply(http.StatusNotFound, protocol.Failure(x.message.ID, refusedCode, "This session has ended. Initialize a new one.", nil))
	}
	var tools, unavailable []jsontext.Value
	var clashes protocol.Object
	for _, o := range offers {
		if !o.listed {
			unavailable = append(unavailable, protocol.Quote(o.Upstream.Name))
		}
		for _, raw := range o.tools {
			definition, _ := protocol.ParseObject(raw)
			name := o.Prefix + definition.Text("name")
			if others := owners(offers, name); len(others) < 2 {
				tools = append(tools, definition.With("name", protocol.Quote(name)).JSON())
			} else if clashes.Get(name) == nil {
				clashes = append(clashes, protocol.Member{Name: name, Value: protocol.Quote(x.clash(name, others))})
			}
		}
	}
	// A client would keep an empty list for good.
	if len(unavailable) == len(offers) {
		return localReply(http.StatusOK, protocol.Failure(x.message.ID, refusedCode, "None of the servers behind this one listed its tools. Try again later.", nil))
	}
	page := protocol.Object{{Name: "tools", Value: protocol.List(tools...)}}
	if clashes != nil {
		page = page.WithMeta(metaClashes, clashes.JSON())
	}
	if unavailable != nil {
		page = page.WithMeta(metaUnavailable, protocol.List(unavailable...))
	}
	return localReply(http.StatusOK, protocol.Success(x.message.ID, x.uncached(page).JSON()))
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
	l := &listing{exchange: x.exchange(httpio.NewCall(x.r, x.upstream, ""), 0, nil), member: member.Upstream}
	l.call.Run, l.session, l.prefix = x.call.Run, x.session, member.Prefix
	l.tenure = x.tenureOf(member.Upstream)
	l.start = timeToStart(member.Upstream, l.tenure)
	l.message = protocol.Request(ownID(), protocol.ListTools, statelessParams(x.message))
	var cancel context.CancelFunc
	l.ctx, cancel = context.WithTimeout(ctx, l.start+listTime+listGrace)
	defer cancel()

	o := offer{Member: member}
	if a := x.Do(l.ctx, l.call, l); a.Problem == nil {
		page, _ := protocol.ParseObject(a.Response.Body)
		o.tools, o.listed = page.List("tools"), page.Get("tools") != nil && a.Response.Status == http.StatusOK
	}
	if !o.listed {
		o.tools = nil
	}
	o.instructions, o.lost = l.instructions, l.lost
	o.roster = x.newRoster(ctx, member, l.names, o.tools)
	return o
}

// instructionsOf joins what members tell a model about their tools. One that has no tool
// for the caller has nothing to tell.
func instructionsOf(offers []offer) string {
	var parts []string
	for _, o := range offers {
		switch {
		case o.instructions == "" || len(o.tools) == 0:
		case o.Prefix != "":
			parts = append(parts, fmt.Sprintf("About the tools of %s, whose names here begin with %s:\n%s", o.Upstream.Name, o.Prefix, o.instructions))
		case len(offers) > 1:
			parts = append(parts, fmt.Sprintf("About the tools of %s:\n%s", o.Upstream.Name, o.instructions))
		default:
			parts = append(parts, o.instructions)
		}
	}
	return strings.Join(parts, "\n\n")
}

func namesOf(tools []jsontext.Value) map[string]bool {
	names := make(map[string]bool, len(tools))
	for _, raw := range tools {
		definition, _ := protocol.ParseObject(raw)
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
