package config

import (
	"cmp"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Command is an MCP server that the gateway starts, and speaks to over stdio.
type Command struct {
	Args []string
	// Env is the whole environment, as NAME=VALUE. A later entry wins.
	Env []secret.Text
	Dir string
	// MaxProcesses caps those that run at once, for all callers together.
	MaxProcesses int
	// PerCaller has a caller's sessions share one process.
	PerCaller bool
	// Idle is how long an unused process is kept; zero is for ever.
	Idle time.Duration

	// untimed is set if toolgw stdio wraps the command and its upstream sets no timeout.
	// timed then names the tools that set their own.
	untimed bool
	timed   []string
}

// Untimed reports whether a call may take as long as its agent waits. Timeout then counts
// from when the agent has left.
func (t *Tool) Untimed() bool {
	c := t.Upstream.Command
	return c != nil && c.untimed && !slices.Contains(c.timed, t.Name)
}

type fileProcesses struct {
	Max  field[int]           `yaml:"max" default:"16" min:"1" max:"10000" doc:"The most processes that run at once."`
	Per  field[string]        `yaml:"per" default:"session" enum:"session,caller" doc:"Whether sessions that are open at once get a process each, or a caller's sessions share one."`
	Idle field[time.Duration] `yaml:"idle" default:"10m" min:"1ms" max:"365d" doc:"How long an unused process is kept."`
}

// target reads where an upstream is: at a URL, in this process, or behind a command.
func (r *resolver) target(u *Upstream, f fileUpstream) {
	if !f.Command.set {
		for _, key := range []origin{f.Env.origin, f.Processes.origin} {
			if key.set {
				r.fail(key, "applies only with command")
			}
		}
		if u.Handler = f.Handler.value; u.Handler {
			if u.URL = (&url.URL{Scheme: "handler", Host: u.Name}); f.URL.set {
				r.fail(f.URL.origin, "cannot stand beside handler")
			}
			return
		}
		if !f.URL.set {
			r.fail(f.URL.origin, "is required; give the API's base URL")
		}
		u.URL = r.baseURL(f.URL)
		return
	}
	for _, key := range []origin{f.URL.origin, f.Handler.origin, f.Headers.origin, f.OAuth.origin, f.TLS.origin, f.KeyHeader.origin} {
		if key.set {
			r.fail(key, "cannot stand beside command, which is not reached over HTTP")
		}
	}
	if f.Protocol.set && f.Protocol.value != "mcp" {
		r.fail(f.Protocol.origin, "must be mcp beside command, or absent")
	}
	u.URL = &url.URL{Scheme: "stdio", Host: u.Name}
	u.Command = &Command{Args: r.arguments(f.Command), Dir: r.dir, MaxProcesses: f.Processes.value.Max.value, Idle: f.Processes.value.Idle.value}
	u.Command.PerCaller = f.Processes.value.Per.value == "caller"
	if r.top.wrapped {
		u.Command.runAsClientWould(f)
	}
	r.inherit(u)
	for _, v := range f.Env.value {
		value := v.value.Reveal()
		if v.name == "" || strings.ContainsAny(v.name, "=\x00") || strings.Contains(value, "\x00") || ownVariable(v.name) {
			r.fail(v.origin, "cannot be set: a name has no = and is not TOOLGW_*, and nothing holds a NUL")
		}
		u.Command.Env = append(u.Command.Env, secret.New(v.name+"="+value))
		r.knowVariable(u, v.name, value, v.filled, true)
	}
}

// runAsClientWould gives a wrapped command what it has when its client starts it: the
// client's folder, one process that stays, and no time-out but those that the file sets.
func (c *Command) runAsClientWould(f fileUpstream) {
	c.Dir, c.Idle, c.PerCaller, c.untimed = "", 0, true, !f.Timeout.set
	for _, tool := range f.Tools.value {
		if tool.value.Timeout.set {
			c.timed = append(c.timed, tool.name)
		}
	}
}

func (r *resolver) arguments(l list[string]) []string {
	args := values(l)
	if len(args) == 1 && l.value[0].path == l.path { // a plain string
		if strings.ContainsAny(args[0], `"'`) {
			r.fail(l.origin, "has quotes, and no shell reads it; write it as a list")
		}
		args = strings.Fields(args[0])
	}
	if len(args) == 0 || args[0] == "" {
		r.fail(l.origin, "names no program")
	}
	return args
}

func ownVariable(name string) bool { return strings.HasPrefix(strings.ToUpper(name), "TOOLGW_") }

// ForCommand returns the config of a gateway that wraps one command for an
// anonymous caller. path may be empty. Of a file's upstreams only the one that
// speaks MCP is kept; it is mounted at the root, and the command is its target.
func ForCommand(command []string, path string, o Overrides) (*Config, error) {
	const outline = "{auth: {}, upstreams: {default: {}}}"
	r := newReport(path)
	root, dir, err := readOptional(path, r)
	if err != nil {
		return nil, err
	}
	for _, e := range parseDocument([]byte(outline), "auth and upstreams", r).entries {
		if _, present := root.find(e.key); !present {
			root.entries = append(root.entries, e)
		}
	}
	f := decodeFile(root, dir, r)
	if f == nil || !f.wrap(command, r) {
		return nil, r.err()
	}
	o.Listen = "127.0.0.1:0" // never bound
	o.AdminListen = cmp.Or(o.AdminListen, f.Admin.value.Listen.value, "127.0.0.1:0")
	return resolve(f, dir, o, r)
}

func readOptional(path string, r *report) (root *node, dir string, err error) {
	data := []byte("{}")
	if path != "" {
		if data, err = readFile(path); err != nil {
			return nil, "", fmt.Errorf("cannot read %s: %w", path, err)
		}
	}
	if dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, "", fmt.Errorf("finding the config's folder: %w", err)
	}
	if root = parseDocument(data, "auth and upstreams", r); root == nil {
		return nil, "", r.err()
	}
	return root, dir, nil
}

func (f *file) wrap(command []string, r *report) bool {
	f.wrapped, f.Auth.value.Anonymous.value = true, true
	if f.Audit.value.File.value == "-" {
		r.fail(f.Audit.value.File.origin, "cannot be standard output, which carries MCP")
	}
	f.Upstreams.value = slices.DeleteFunc(f.Upstreams.value, func(u field[fileUpstream]) bool {
		return u.value.Protocol.value != "mcp" && (u.value.URL.set || u.value.Protocol.set)
	})
	if len(f.Upstreams.value) != 1 {
		r.fail(f.Upstreams.origin, "has %d MCP upstreams; toolgw stdio takes its settings from exactly one", len(f.Upstreams.value))
		return false
	}
	u := &f.Upstreams.value[0].value
	u.URL, u.Headers, u.OAuth, u.TLS = field[string]{}, named[secret.Text]{}, field[fileOAuth]{}, field[clientTLS]{}
	u.Path, u.Command = fromFlag("path", "/"), list[string]{origin: origin{path: "the command", set: true}}
	for _, arg := range command {
		u.Command.value = append(u.Command.value, field[string]{value: arg})
	}
	return true
}
