package config

import (
	"net"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
)

// ServedAt reports whether a path below the mount stands for the upstream as a whole. Besides the
// mount itself, an MCP server is served at its own path, because people who change a URL's host
// tend to keep its /mcp.
func (u *Upstream) ServedAt(below string) bool {
	below = strings.Trim(below, "/")
	return below == "" || u.MCP != nil && (below == "mcp" || below == strings.Trim(u.URL.Path, "/") || below == path.Base(u.URL.Path))
}

// Covers reports whether the OAuth resource (RFC 8707) at one of the gateway's paths includes an
// upstream. If nothing is mounted at the root, the root stands for every MCP upstream, since some
// clients look for the resource's metadata only there.
func (c *Config) Covers(path, upstream string) bool {
	for _, u := range c.Upstreams {
		if below, ok := strings.CutPrefix(path, u.Mount); ok && (below == "" || below[0] == '/') {
			return u.Name == upstream && u.ServedAt(below)
		}
	}
	u := c.Upstream(upstream)
	return (path == "" || path == "/") && u != nil && u.MCP != nil
}

// IsGateway reports whether the host and port of a URL are known to be this gateway's: they are
// the address of its listener, which may be nil, or `hosts` lists them. A name that is listed with
// no port stands for the scheme's default port and for the listener's. The entry "*" does not count.
func (c *Config) IsGateway(u *url.URL, listener net.Addr) bool {
	name, port := strings.ToLower(u.Hostname()), u.Port()
	usualPort := map[string]string{"http": "80", "https": "443"}[u.Scheme]
	if usualPort == "" || name == "" || name == "*" {
		return false
	}
	if port == "" {
		port = usualPort
	}
	local, _ := listener.(*net.TCPAddr)
	ownPort := local != nil && strconv.Itoa(local.Port) == port
	if ownPort && isAddress(name, local.AddrPort().Addr().Unmap()) {
		return true
	}
	return slices.Contains(c.Hosts, net.JoinHostPort(name, port)) || (ownPort || port == usualPort) && slices.Contains(c.Hosts, name)
}

func isAddress(name string, address netip.Addr) bool {
	return name == address.String() || address.IsLoopback() && (name == "localhost" || name == "127.0.0.1" || name == "::1")
}
