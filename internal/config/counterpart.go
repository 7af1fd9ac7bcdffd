package config

import "slices"

// Counterpart returns the tool of this config that stands for a tool of an earlier config.
// It returns nil if the upstream is gone, or if a call would have to be read again to tell,
// because it was to an unlisted route and the list of tools has changed.
func (c *Config) Counterpart(tool *Tool) *Tool {
	was, now := tool.Upstream, c.Upstream(tool.Upstream.Name)
	switch {
	case now == nil:
		return nil
	case tool.Exempt:
		return tool
	case was.MCP != nil && now.MCP != nil && tool == was.MCP.Other:
		return now.MCP.Other
	case now.Listed(tool.Name) != nil:
		return now.Listed(tool.Name)
	case slices.EqualFunc(was.Tools, now.Tools, func(a, b *Tool) bool { return a.Name == b.Name }):
		return now.Unlisted
	default:
		return nil
	}
}
