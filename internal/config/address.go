package config

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// UnixPrefix begins the address of a Unix socket.
const UnixPrefix = "unix:"

// maxSocketPath is the longest path that a socket can have on every system.
const maxSocketPath = 103

// address is where a listener binds. It is zero when the config's is not valid.
type address struct {
	text, host string
	port       uint64
}

func (r *resolver) listeners(f *file, o Overrides) (agents, operators string) {
	listen := fromFlag("--listen", o.Listen).or(f.Listen)
	adminListen := fromFlag("--admin-listen", o.AdminListen).or(f.Admin.value.Listen)
	public, admin := r.address(listen, DefaultListen), r.address(adminListen, DefaultAdminListen)
	if public.overlaps(admin) {
		r.fail(adminListen.or(listen).origin, "agents (%s) and operators (%s) need different ports", public.text, admin.text)
	}
	if f.Auth.value.Anonymous.value && !isLoopback(public.host) {
		r.warn(listen.origin, "anonymous callers are accepted on "+public.text+", which is not loopback: anyone who can reach it can use the upstreams")
	}
	if !f.Admin.value.TLS.set && !isLoopback(admin.host) {
		r.warn(adminListen.origin, "the admin API is on "+admin.text+", which is not loopback, without TLS: operators' tokens cross the network in the clear")
	}
	return public.text, admin.text
}

func (r *resolver) address(f field[string], otherwise string) address {
	text := cmp.Or(f.value, otherwise)
	if path, ok := strings.CutPrefix(text, UnixPrefix); ok {
		path = strings.TrimPrefix(path, "//")
		if full := inDir(r.dir, path); path != "" && len(full) <= maxSocketPath {
			return address{text: UnixPrefix + full, host: "localhost"}
		}
		r.fail(f.origin, "must name a socket whose whole path has at most %d bytes, such as unix:/run/toolgw.sock", maxSocketPath)
		return address{}
	}
	if port, err := strconv.ParseUint(text, 10, 16); err == nil {
		r.fail(f.origin, `needs a host: write 127.0.0.1:%d for this machine only, or ":%[1]d" for every interface`, port)
		return address{}
	}
	host, portText, splitErr := net.SplitHostPort(text)
	port, portErr := strconv.ParseUint(portText, 10, 16)
	if splitErr != nil || portErr != nil || !httpguts.ValidHostHeader(host) {
		r.fail(f.origin, "must be HOST:PORT with a port up to 65535, such as %s", otherwise)
		return address{}
	}
	return address{text, host, port}
}

func (a address) overlaps(b address) bool {
	host := func(a address) string { return strings.Replace(strings.ToLower(a.host), "localhost", "127.0.0.1", 1) }
	everywhere := func(a address) bool { return a.host == "" || net.ParseIP(a.host).IsUnspecified() }
	if strings.HasPrefix(a.text, UnixPrefix) {
		return a.text == b.text
	}
	return a.port != 0 && a.port == b.port && (host(a) == host(b) || everywhere(a) || everywhere(b))
}

func isLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// httpURL returns nil after an error. noUser is the advice for a URL that holds
// credentials.
func (r *resolver) httpURL(f field[string], noUser string) *url.URL {
	text := strings.TrimSpace(f.value)
	u, err := url.Parse(text)
	switch {
	case !strings.Contains(text, "://"):
		r.fail(f.origin, "needs a scheme: start it with http:// or https://")
	case err != nil, u.Hostname() == "", u.Scheme != "http" && u.Scheme != "https", !validPort(u.Port()):
		r.fail(f.origin, "must be an http or https URL, such as https://api.example/v1")
	case u.User != nil:
		r.fail(f.origin, "must not hold a user or password; %s", noUser)
	case strings.Contains(text, "#"):
		r.fail(f.origin, "must not have a #fragment")
	default:
		return u
	}
	return nil
}

func validPort(text string) bool {
	port, err := strconv.ParseUint(text, 10, 16)
	return text == "" || err == nil && port > 0
}

// baseURL reads the URL of an upstream or a fallback.
func (r *resolver) baseURL(f field[string]) *url.URL {
	u := r.httpURL(f, `use headers in the config file: {Authorization: "Basic ${CREDENTIALS}"}`)
	if u == nil {
		return nil
	}
	if strings.ContainsAny(u.RawQuery, " \t") {
		r.fail(f.origin, "has a space in its query; write it as %%20")
	}
	u.ForceQuery = false
	escaped := u.EscapedPath()
	trimmed := strings.TrimRight(escaped, "/")
	u.Path = u.Path[:len(u.Path)-(len(escaped)-len(trimmed))]
	u.RawPath = strings.TrimRight(u.RawPath, "/")
	return u
}

func (r *resolver) hosts(l list[string]) []string {
	var hosts []string
	for _, h := range l.value {
		if h.value != "*" && (!httpguts.ValidHostHeader(h.value) || strings.ContainsAny(h.value, "*,")) {
			r.fail(h.origin, `must be one host with no scheme or path, such as gateway.example, or "*" alone`)
		}
		hosts = append(hosts, strings.ToLower(h.value))
	}
	return hosts
}

// origins returns them as browsers send them.
func (r *resolver) origins(l list[string]) []string {
	var origins []string
	for _, o := range l.value {
		text := strings.ToLower(strings.TrimSuffix(o.value, "/"))
		u, err := url.Parse(text)
		switch {
		case text == "*":
		case err != nil || u.Host == "" || text != u.Scheme+"://"+u.Host || strings.ContainsAny(text, "*,"):
			r.fail(o.origin, `must be a scheme and a host with no path, such as https://app.example, or "*" alone`)
		case u.Scheme == "http":
			text = strings.TrimSuffix(text, ":80")
		case u.Scheme == "https":
			text = strings.TrimSuffix(text, ":443")
		}
		origins = append(origins, text)
	}
	return origins
}
