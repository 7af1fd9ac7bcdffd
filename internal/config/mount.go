package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config/route"
)

// longestDefaultWindow is how long an action with a key, or within a run, is
// remembered when no window is set.
const longestDefaultWindow = 24 * time.Hour

var (
	upstreamName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`)
	toolName     = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)
	mountPath    = regexp.MustCompile(`^(/[A-Za-z0-9_.~@:+-]+)*$`)
)

func (r *resolver) upstreams(f named[fileUpstream]) []*Upstream {
	if len(f.value) == 0 {
		r.fail(f.origin, "names no upstream; name an API and give its url")
	}
	var upstreams []*Upstream
	mounted := map[string]string{}
	for _, entry := range f.value {
		u := r.upstream(entry)
		if other, taken := mounted[strings.ToLower(u.Mount)]; taken {
			r.fail(entry.value.Path.origin, "is the same mount as that of %s; give each its own path", other)
		}
		mounted[strings.ToLower(u.Mount)] = entry.path
		upstreams = append(upstreams, u)
	}
	r.join(f, upstreams)
	slices.SortStableFunc(upstreams, func(a, b *Upstream) int { return cmp.Compare(len(b.Mount), len(a.Mount)) })
	return upstreams
}

func (r *resolver) upstream(entry field[fileUpstream]) *Upstream {
	if !upstreamName.MatchString(entry.name) {
		r.fail(entry.origin, "an upstream's name is up to 64 letters, digits, _ and -")
	}
	f := entry.value
	if f.Merge.set {
		return r.merged(entry)
	}
	u := &Upstream{
		Name:         entry.name,
		Mount:        r.mount(f.Path, entry.name),
		Headers:      r.headers(f.Headers),
		Credentials:  append(headerCredentials(f.Headers), r.querySecrets(f.URL)...),
		PreserveHost: f.PreserveHost.value,
		TLS:          r.clientTLS(f.TLS),
		DenyUnlisted: f.Unlisted.value == "deny" || !f.Unlisted.set && f.Tools.set,
		Observe:      f.Mode.or(r.top.Mode).value == "observe",
		Concurrency:  Concurrency{Max: f.Concurrency.value.Max.value, Queue: f.Concurrency.value.Queue.value},
	}
	r.target(u, f)
	if _, fixed := u.Headers["Host"]; u.PreserveHost && (fixed || u.Command != nil) {
		r.fail(f.PreserveHost.origin, "cannot stand beside command, or beside a Host in headers")
	}
	if f.Protocol.value == "mcp" || u.Command != nil {
		address, _, _ := strings.Cut(strings.TrimSpace(f.URL.value), "?")
		u.MCP = &MCP{Slash: strings.HasSuffix(address, "/"), Pin: f.Pin.value}
	}
	r.onlyMCP(u, f.Pin.origin)
	u.OAuth = r.oauth(f.OAuth, u)
	u.Unlisted = r.tool(u, "", f.settings, f.settings)
	r.guards(u.Unlisted, u.Name, f.guards)
	u.Tools = r.tools(u, f)
	u.LongestWindow = max(longestDefaultWindow, u.Unlisted.Dedupe.Window)
	for _, t := range u.Tools {
		u.LongestWindow = max(u.LongestWindow, t.Dedupe.Window)
	}
	if u.MCP != nil {
		finishMCP(u)
	}
	return u
}

func (r *resolver) mount(f field[string], name string) string {
	if !f.set {
		return "/" + name
	}
	mount := strings.TrimSuffix(f.value, "/")
	if _, err := route.Split(mount); err != nil || !mountPath.MatchString(mount) {
		r.fail(f.origin, "must be a plain path that starts with /, such as /billing/v1")
	}
	if f.value == "" {
		return "/" + name // already reported, and not a claim on the root
	}
	return mount
}

func (r *resolver) tools(u *Upstream, f fileUpstream) []*Tool {
	var tools []*Tool
	for i := range f.Tools.value {
		entry := &f.Tools.value[i]
		if !toolName.MatchString(entry.name) && u.MCP == nil { // an MCP server chooses its own names
			r.fail(entry.origin, "a tool's name is up to 128 letters, digits, dots, _ and -")
		}
		t := r.tool(u, entry.name, entry.value.settings, f.settings)
		if u.MCP != nil {
			tools = append(tools, t)
			for _, key := range []origin{entry.value.Match.origin, entry.value.When.origin} {
				if key.set {
					r.fail(key, "applies only to HTTP; an MCP tool goes by its name")
				}
			}
		} else if r.route(t, entry.value, tools); t.Match != nil {
			tools = append(tools, t)
		}
		t.Allow, t.Limits = u.Unlisted.Allow, u.Unlisted.Limits
		r.guards(t, u.Name+"."+t.Name, entry.value.guards)
		r.recovery(t, entry.value)
		t.ArgsSchema, t.ResultSchema = r.schema(&entry.value.Schema.value.Args), r.schema(&entry.value.Schema.value.Result)
	}
	if u.MCP == nil {
		slices.SortStableFunc(tools, compareRoutes)
		for _, t := range tools {
			u.Routes.Add(t.Match)
		}
	}
	return tools
}
