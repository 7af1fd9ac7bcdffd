package config

import (
	"net"

	"github.com/toolgw/toolgw/internal/config/route"
)

// Proxy is set if the agents' listener is also a forward proxy.
type Proxy struct {
	Others Others
	// PassWebSockets lets a WebSocket to another host through unread, under OthersGuard.
	PassWebSockets bool

	// byServer has the upstreams' URLs, under the key that serverOf gives.
	byServer map[route.Address][]listedURL
}

// Others says what the forward proxy does with a host that no upstream names.
type Others string

// The values of proxy.others.
const (
	OthersDeny  Others = "deny"
	OthersPass  Others = "pass"
	OthersGuard Others = "guard"
)

type fileProxy struct {
	Others     field[string] `yaml:"others" default:"deny" enum:"deny,pass,guard" doc:"Whether a host that no upstream names is refused, tunnelled unread, or served as an upstream with the defaults."`
	WebSockets field[string] `yaml:"websockets" default:"deny" enum:"deny,pass" doc:"Under others: guard, whether a WebSocket to a host that no upstream names is refused, or tunnelled unread."`
}

// localProxy stands in for the key proxy under Overrides.LocalProxy. It is unset if other machines can reach
// the listener, since they would gain a proxy that nobody asked for, or if its clients would need TLS.
func localProxy(c *Config) field[fileProxy] {
	const name = "toolgw run"
	if host, _, err := net.SplitHostPort(c.Listen); err != nil || !IsLoopback(host) || c.TLS != nil {
		return field[fileProxy]{}
	}
	value := fileProxy{Others: fromFlag(name, string(OthersGuard)), WebSockets: fromFlag(name, "pass")}
	return field[fileProxy]{origin{path: name, set: true}, value}
}

// buildProxy returns nil unless the file has the key proxy. c has its upstreams and its auth.
func buildProxy(r *report, f field[fileProxy], c *Config) *Proxy {
	if !f.set {
		return nil
	}
	p := &Proxy{Others: Others(f.value.Others.value), byServer: map[route.Address][]listedURL{}}
	p.PassWebSockets = p.Others == OthersGuard && f.value.WebSockets.value == "pass"
	for _, u := range c.Upstreams {
		if twin := p.list(u); twin != nil && (u.URL.RawQuery == twin.URL.RawQuery || u.URL.RawQuery == "" || twin.URL.RawQuery == "") {
			r.warn(f.origin, "the upstreams "+twin.Name+" and "+u.Name+" have one url, so the proxy refuses calls to it; agents must use their mounts")
		}
	}
	if c.Auth.Anonymous && p.Others != OthersDeny {
		r.warn(f.value.Others.origin, "with auth.anonymous this is an open proxy: whoever can reach the listener can reach every host that the gateway can")
	}
	return p
}
