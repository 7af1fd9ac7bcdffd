package proxy

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
	"github.com/toolgw/toolgw/internal/redact"
)

// merger serves a merged upstream, which has no server of its own and offers the tools of its
// members. The gateway answers the handshake and tools/list itself. It makes each tools/call a call
// of the member that has the tool, so that one run of the pipeline applies that member's settings
// and finds that member's actions.
type merger struct {
	lister      memberLister
	names       *toolNameCache
	parser      parser
	revocations *authz.Revocations
	redactor    *redact.Redactor
	log         *slog.Logger
}

// memberTools is what is known of one member's tools, for one caller.
type memberTools struct {
	member config.Member
	names  toolNames
	// list is zero if the member was not asked, because its names were known.
	list memberList
}

// askAll asks members for their tools, all at once. With useCache it skips those whose names were
// learnt in the last 30 seconds.
func (m *merger) askAll(ctx context.Context, req request, members []config.Member, useCache bool) []memberTools {
	all := make([]memberTools, len(members))
	var asking sync.WaitGroup
	for i, member := range members {
		if names, ok := m.names.recent(member, req.owner); ok && useCache {
			all[i] = memberTools{member: member, names: names}
			continue
		}
		asking.Go(func() { all[i] = m.ask(ctx, req, member) })
	}
	asking.Wait()
	return all
}

// ask asks one member for its tools, and stores their names. If the member does not answer, it
// falls back on the names that are stored.
func (m *merger) ask(ctx context.Context, req request, member config.Member) memberTools {
	list := m.lister.list(ctx, req, member)
	names := toolNames{set: list.names, down: list.names == nil, expires: time.Now().Add(catalogTime)}
	if names.down {
		names.set = namesOf(list.tools) // those of a stale list, if a fallback gave one
		names.err = m.names.load(ctx, member, req.owner, names.set)
	} else if err := m.names.save(ctx, member, req.owner, names.set); err != nil && ctx.Err() == nil {
		m.log.Warn("the names of a server's tools could not be stored", "upstream", member.Upstream.Name, "error", m.redactor.Text(err.Error()))
	}
	if names.err == nil && ctx.Err() == nil {
		m.names.keep(member, req.owner, names)
	}
	return memberTools{member: member, names: names, list: list}
}

// membersWith returns the members that have a tool under a merged name. A member that is down is
// also taken to have the tools that the config lists for it.
func membersWith(all []memberTools, name string) []config.Member {
	var members []config.Member
	for _, t := range all {
		u := t.member.Upstream
		own, ok := strings.CutPrefix(name, t.member.Prefix)
		configured := t.names.down && u.Tool(own) != u.Unlisted
		if ok && (t.names.set[own] || configured) && !excludes(u, own) {
			members = append(members, t.member)
		}
	}
	return members
}

// excludes reports whether the config denies a member's tool to everyone.
func excludes(u *config.Upstream, name string) bool {
	return u.DenyUnlisted && !u.Observe && u.Tool(name) == u.Unlisted
}

// reportClash logs that several members have a tool with one name, and returns what to tell the agent.
func (m *merger) reportClash(merged *config.Upstream, name string, members []config.Member) string {
	servers := memberNames(members)
	m.log.Warn("a tool's name clashes and is left out; set a prefix in merge",
		"upstream", merged.Name, "tool", m.redactor.Text(name), "members", servers)
	return fmt.Sprintf("%s each have a tool named %s. An operator has to set a prefix for one of them in the merge of %s.", servers, name, merged.Name)
}

func memberNames(members []config.Member) string {
	var names []string
	for _, member := range members {
		names = append(names, member.Upstream.Name)
	}
	slices.Sort(names)
	return strings.Join(names, " and ")
}

func namesOf(tools []jsontext.Value) map[string]bool {
	names := make(map[string]bool, len(tools))
	for _, raw := range tools {
		definition, _ := protocol.ParseObject(raw)
		names[definition.Text("name")] = true
	}
	return names
}
