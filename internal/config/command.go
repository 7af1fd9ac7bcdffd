package config

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/secret"
)

// Command is an MCP server that the gateway starts, and speaks to over stdio.
type Command struct {
	Args []string
	// Env is the whole environment, as NAME=VALUE. A later entry wins.
	Env []secret.Text
	Dir string
	// MaxProcesses caps those that run at once, for all callers together.
	MaxProcesses int
	// Idle is how long an unused process is kept; zero is for ever.
	Idle time.Duration
}

type fileProcesses struct {
	Max  field[int]           `yaml:"max" default:"16" min:"1" max:"10000" doc:"The most processes that run at once; each caller has its own."`
	Idle field[time.Duration] `yaml:"idle" default:"10m" min:"1ms" max:"365d" doc:"How long an unused process is kept."`
}

var (
	// basicVariable matches what a program needs in order to run at all.
	basicVariable = regexp.MustCompile(`(?i)^(PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LC_(ALL|CTYPE)|TMPDIR|SSL_CERT_(FILE|DIR)|` +
		`TEMP|TMP|PATHEXT|COMSPEC|SYSTEM(ROOT|DRIVE)|(LOCAL)?APPDATA|USER(NAME|PROFILE)|HOME(DRIVE|PATH)|PROGRAMFILES)$`)
	// keyVariable matches names that tell of a secret in an environment, such as
	// STRIPE_KEY, though they would not in an argument.
	keyVariable = regexp.MustCompile(`(?i)(^|_)(KEYS?|PAT|PASS|PW|AUTH|CREDS?|DSN|WEBHOOK)$`)
	// placeVariable matches the names of files and folders, which answers mention.
	placeVariable = regexp.MustCompile(`(?i)^(PWD|OLDPWD|(.*_)?(PATH|DIR|HOME|ROOT|FILE|SOCK))$`)
)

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
	if r.top.wrapped {
		u.Command.Dir, u.Command.Idle = "", 0 // as if the client had started it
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

// inherit passes on the basic variables, or to a wrapped command all but the
// gateway's own: that is how a desktop client hands a server its keys.
func (r *resolver) inherit(u *Upstream) {
	for _, entry := range os.Environ() {
		name, value, _ := strings.Cut(entry, "=")
		if basicVariable.MatchString(name) || r.top.wrapped && !ownVariable(name) {
			u.Command.Env = append(u.Command.Env, secret.New(entry))
			r.knowVariable(u, name, value, nil, (redact.Telling(name) || keyVariable.MatchString(name)) && len(value) >= minFilled)
		}
	}
}

// knowVariable notes the secrets in a variable. If it is suspect it is judged as a
// header is; else only a URL's password counts.
func (r *resolver) knowVariable(u *Upstream, name, value string, filled []string, suspect bool) {
	var found []string
	if address, err := url.Parse(value); err == nil {
		if password, _ := address.User.Password(); len(password) >= minKnownHeader {
			found = append(found, password)
		}
	}
	if suspect && !basicVariable.MatchString(name) && !placeVariable.MatchString(name) {
		r.knowHeader(name, value, filled)
		found = append(found, credentialsIn(name, value, filled)...)
		for line := range strings.Lines(value) { // stderr is logged line by line
			if line = strings.TrimSpace(line); len(line) >= minCredential && strings.Contains(value, "\n") {
				r.know(line)
			}
		}
	}
	r.know(found...)
	for _, credential := range found {
		u.Credentials = append(u.Credentials, secret.New(credential))
	}
}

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
	for _, e := range parseDocument([]byte(outline), r).entries {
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
	if root = parseDocument(data, r); root == nil {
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
