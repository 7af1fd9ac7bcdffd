package config

import (
	"slices"
)

// lendRedact sets Borrowed for the calls that match no tool.
func lendRedact(upstreams []*Upstream) {
	for _, u := range upstreams {
		for _, t := range u.Tools {
			u.Unlisted.Borrowed = u.Unlisted.Borrowed.With(t.Redact)
		}
	}
	for _, u := range upstreams {
		if u.MCP == nil {
			continue
		}
		for _, member := range u.MCP.Members {
			u.Unlisted.Borrowed = u.Unlisted.Borrowed.With(member.Upstream.Unlisted.Hidden())
		}
		// A message with another method than tools/call is recorded with all its params, so its
		// arguments lie one level down.
		all := u.Unlisted.Hidden()
		for _, path := range all.Args {
			all = all.With(Paths{Args: [][]string{append([]string{"arguments"}, path...)}})
		}
		// The result of a task is a tool's, and may come inside the task's state.
		for _, path := range all.Result {
			all = all.With(Paths{Result: [][]string{append([]string{"result"}, path...)}})
		}
		u.MCP.Other.Borrowed = all
		all.Result = nil
		u.MCP.Control.Borrowed, u.MCP.Listing.Borrowed = all, all
	}
}

// Hidden returns both Redact and Borrowed.
func (t *Tool) Hidden() Paths { return t.Redact.With(t.Borrowed) }

// AllRedact returns every redact path of the upstream with a name. If there is none, as after a
// typo in a mount, it returns those of all upstreams.
func (c *Config) AllRedact(upstream string) (paths Paths) {
	u := c.Upstream(upstream)
	switch {
	case u == nil:
		for _, u := range c.Upstreams {
			paths = paths.With(u.Unlisted.Hidden())
		}
		return paths
	case u.MCP != nil:
		return u.Unlisted.Hidden().With(u.MCP.Other.Borrowed)
	}
	return u.Unlisted.Hidden()
}

// With returns the paths of both p and other, and changes neither.
func (p Paths) With(other Paths) Paths {
	same := func(a, b string) bool { return a == b }
	return Paths{
		Args: union(p.Args, other.Args, slices.Equal), Result: union(p.Result, other.Result, slices.Equal),
		Query: union(p.Query, other.Query, same), Headers: union(p.Headers, other.Headers, same),
	}
}

func union[T any](a, b []T, equal func(T, T) bool) []T {
	a = slices.Clip(a)
	for _, item := range b {
		if !slices.ContainsFunc(a, func(other T) bool { return equal(item, other) }) {
			a = append(a, item)
		}
	}
	return a
}
