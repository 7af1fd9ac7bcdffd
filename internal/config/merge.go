package config

import (
	"net/url"
	"reflect"
	"regexp"
	"slices"
)

var toolPrefix = regexp.MustCompile(`^[A-Za-z0-9_.-]{0,64}$`)

// Member is an upstream whose tools a merged upstream offers.
type Member struct {
	Upstream *Upstream
	// Prefix goes before the name of each of its tools. It may be empty.
	Prefix string
}

type fileMember struct {
	Upstream field[string] `yaml:"upstream" policy:"all" required:"name an MCP upstream" doc:"The MCP upstream whose tools are offered."`
	Prefix   field[string] `yaml:"prefix" policy:"all" doc:"Goes before the name of each of its tools."`
}

// Merged reports whether the upstream has no server, and offers the tools of others.
func (u *Upstream) Merged() bool { return u.MCP != nil && u.MCP.Members != nil }

// merged resolves an upstream with merge, but for its members.
func (r *resolver) merged(entry field[fileUpstream]) *Upstream {
	f := entry.value
	for _, k := range keysOf(reflect.TypeOf(f)) {
		at, _ := slotOf(reflect.ValueOf(&f).Elem().FieldByIndex(k.index)).parts()
		if at.set && !slices.Contains([]string{"merge", "path", "protocol"}, k.name) {
			r.fail(*at, "cannot stand beside merge; a call gets the settings of the member that has its tool, so set it there")
		}
	}
	if f.Protocol.set && f.Protocol.value != "mcp" {
		r.fail(f.Protocol.origin, "must be mcp beside merge")
	}
	if len(f.Merge.value) == 0 {
		r.fail(f.Merge.origin, "lists no member; write [{upstream: NAME}]")
	}
	u := &Upstream{
		Name: entry.name, URL: &url.URL{Scheme: "merge", Host: entry.name}, Mount: r.mount(f.Path, entry.name),
		MCP: &MCP{Members: []Member{}}, LongestWindow: longestDefaultWindow,
	}
	u.Unlisted = r.tool(u, "", f.settings, f.settings)
	finishMCP(u)
	u.MCP.Other = u.MCP.Plumbing // such a request reaches no server
	return u
}

// join resolves the names by which upstreams refer to each other. upstreams is in
// the file's order.
func (r *resolver) join(f named[fileUpstream], upstreams []*Upstream) {
	byName := map[string]*Upstream{}
	for _, u := range upstreams {
		byName[u.Name] = u
	}
	for i, u := range upstreams {
		entry := f.value[i].value
		for _, item := range entry.Merge.value {
			r.addMember(u, item.value, r.server(item.value.Upstream, byName))
		}
		fallbacks := entry.Fallback.value
		for _, tool := range entry.Tools.value {
			fallbacks = slices.Concat(fallbacks, tool.value.Fallback.value)
		}
		for _, item := range fallbacks {
			if name := item.value.Upstream; name.set && r.server(name, byName) == u {
				r.fail(name.origin, "names its own upstream; for another tool of the same server, give only tool")
			}
		}
		for _, t := range u.AllTools() {
			for j, fallback := range t.Fallbacks {
				if other := byName[fallback.Upstream]; other != nil {
					t.Fallbacks[j].URL = other.URL
				}
			}
		}
	}
}

// server returns the MCP upstream with a name, or nil after an error.
func (r *resolver) server(name field[string], byName map[string]*Upstream) *Upstream {
	switch u := byName[name.value]; {
	case u == nil:
		r.fail(name.origin, "names no upstream of this config")
	case u.MCP == nil:
		r.fail(name.origin, "must name an upstream with protocol: mcp")
	case u.Merged():
		r.fail(name.origin, "names a merged upstream; name one of its members")
	default:
		return u
	}
	return nil
}

func (r *resolver) addMember(u *Upstream, f fileMember, member *Upstream) {
	if !toolPrefix.MatchString(f.Prefix.value) {
		r.fail(f.Prefix.origin, "is up to 64 letters, digits, dots, _ and -")
	}
	if slices.ContainsFunc(u.MCP.Members, func(m Member) bool { return m.Upstream == member }) {
		r.fail(f.Upstream.origin, "is a member already")
	} else if member != nil {
		u.MCP.Members = append(u.MCP.Members, Member{Upstream: member, Prefix: f.Prefix.value})
	}
}

// fallbackOnUpstream leaves the URL for join to fill in.
func (r *resolver) fallbackOnUpstream(f fileFallback, u *Upstream) Fallback {
	r.onlyMCP(u, f.Upstream.origin)
	for _, key := range []origin{f.URL.origin, f.Headers.origin, f.Stale.origin, f.Static.origin} {
		if key.set {
			r.fail(key, "cannot stand beside upstream, whose own address and credentials are used")
		}
	}
	return Fallback{URL: &url.URL{}, Upstream: f.Upstream.value}
}
