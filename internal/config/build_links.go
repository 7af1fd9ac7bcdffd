package config

import (
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

var toolPrefix = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,64}$`)

// linker resolves the names by which upstreams refer to each other, in merge, fallbacks
// and side calls. It runs once all upstreams are built.
type linker struct {
	report *report
	byName map[string]*Upstream
}

// linkUpstreams takes the upstreams in the file's order.
func linkUpstreams(r *report, f named[fileUpstream], upstreams []*Upstream) {
	l := linker{report: r, byName: map[string]*Upstream{}}
	for _, u := range upstreams {
		l.byName[u.Name] = u
	}
	for i, u := range upstreams {
		entry := f.value[i].value
		for _, item := range entry.Merge.value {
			l.addMember(u, item.value)
		}
		u.addTraits(u.CallerHeaders)
		l.linkFallbacks(u, entry)
		for _, tool := range entry.Tools.value {
			l.linkSideCall(u, tool.value.Approval.value.Watch.value.fileSideCall)
			l.linkSideCall(u, tool.value.Verify.value.fileSideCall)
			l.linkSideCall(u, tool.value.Undo.value.fileSideCall)
			l.linkSideCall(u, tool.value.Undo.value.Before.value)
		}
	}
}

func (l linker) addMember(u *Upstream, f fileMember) {
	member := l.mcpServer(f.Upstream)
	if !toolPrefix.MatchString(f.Prefix.value) {
		l.report.fail(f.Prefix.origin, "is up to 64 letters, digits, dots, _ and -")
	}
	if member == nil {
		return
	}
	if slices.ContainsFunc(u.MCP.Members, func(m Member) bool { return m.Upstream == member }) {
		l.report.fail(f.Upstream.origin, "is a member already")
		return
	}
	u.MCP.Members = append(u.MCP.Members, Member{Upstream: member, Prefix: f.Prefix.value})
}

// linkFallbacks checks each fallback that names an upstream, and gives it that one's URL.
func (l linker) linkFallbacks(u *Upstream, f fileUpstream) {
	written := f.Fallback.value
	for _, tool := range f.Tools.value {
		written = slices.Concat(written, tool.value.Fallback.value)
	}
	for _, item := range written {
		if name := item.value.Upstream; name.set && l.mcpServer(name) == u {
			l.report.fail(name.origin, "names its own upstream; for another tool of the same server, give only tool")
		}
	}
	for _, t := range u.AllTools() {
		for i, fallback := range t.Fallbacks {
			u.addTraits(fallback.CallerHeaders)
			if other := l.byName[fallback.Upstream]; other != nil {
				u.addTraits(other.CallerHeaders)
				t.Fallbacks[i].URL = other.URL
			}
		}
	}
}

// linkSideCall checks a side call of one of own's tools against the upstream that it goes to. That
// upstream's answers then have the side call's credentials masked too.
func (l linker) linkSideCall(own *Upstream, f fileSideCall) {
	u := own
	switch {
	case !f.Upstream.set || f.Upstream.value == own.Name:
	case f.Tool.set:
		u = l.mcpServer(f.Upstream)
	case l.byName[f.Upstream.value] == nil:
		l.report.fail(f.Upstream.origin, "names no upstream of this config")
		return
	default:
		u = l.byName[f.Upstream.value]
		if u.MCP != nil {
			l.report.fail(f.Upstream.origin, "has protocol: mcp, so name a tool in place of a request")
		}
	}
	if u == nil {
		return
	}
	own.addTraits(u.CallerHeaders)
	for _, h := range f.Headers.value {
		name := http.CanonicalHeaderKey(h.name)
		if u.sets(name) || name == "Host" || name == u.Unlisted.KeyHeader {
			l.report.fail(h.origin, "would be replaced, because the upstream %s sets it", u.Name)
		}
	}
	if u.Command != nil {
		l.report.failIfSet("cannot go to a command, which takes no headers", f.Headers.origin)
	}
	fixed := slices.DeleteFunc(slices.Clone(f.Headers.value), func(h field[secret.Text]) bool { return strings.Contains(h.value.Reveal(), "{{") })
	u.Credentials = append(u.Credentials, headerCredentials(named[secret.Text]{value: fixed})...)
}

// mcpServer returns the MCP upstream that has a name, or nil after an error.
func (l linker) mcpServer(name field[string]) *Upstream {
	switch u := l.byName[name.value]; {
	case u == nil:
		l.report.fail(name.origin, "names no upstream of this config")
	case u.MCP == nil:
		l.report.fail(name.origin, "must name an upstream with protocol: mcp")
	case u.Merged():
		l.report.fail(name.origin, "names a merged upstream; name one of its members")
	default:
		return u
	}
	return nil
}
