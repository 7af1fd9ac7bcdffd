package scaffold

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/toolgw/toolgw/internal/redact"
)

const maxSettings = 500

// stateful matches the names of servers whose state changes between calls, so that the
// same click or the same command is a new action.
var stateful = regexp.MustCompile(`\b(shell|bash|zsh|powershell|terminal|iterm|tmux|ssh|exec|commands|commander|repl|` +
	`interpreter|jupyter|sandbox|e2b|browser|browsermcp|browserbase|playwright|puppeteer|selenium|chrome|chromium|firefox|` +
	`computer use|appium|adb|applescript)\b`)

func serverList(root *node) *node {
	for _, list := range []*node{root.get("mcpServers"), root.get("servers"), root.get("mcp", "servers")} {
		if list.is(objectKind) {
			return list
		}
	}
	return nil
}

// FromMCP writes a config for the servers in an MCP client's settings.
func FromMCP(from io.Reader) (*Result, error) {
	p := newPlan()
	root, err := p.read(from)
	if err != nil {
		return nil, err
	}
	servers := serverList(root)
	if servers == nil && root.get("paths") != nil {
		return nil, errors.New("this is an OpenAPI document; use --openapi")
	}
	known := knownSecrets(servers)
	var entries []string
	for _, m := range servers.fields() {
		if servers.get(m.name) != m.node {
			p.note("%s is listed twice; the last was read", m.name)
			continue
		}
		s := &mcpServer{plan: p, entry: m, known: known, upstream: &upstream{name: p.upstreamNames.unique(upstreamName(m.name, "mcp")), mcp: true}}
		if err := s.add(); err != nil {
			p.note("%s was left out: %v", m.name, err)
			continue
		}
		entries = append(entries, s.clientEntry())
	}
	if entries == nil {
		return nil, p.failure("found no usable server under mcpServers or servers")
	}
	list := "servers"
	if servers == root.get("mcpServers") {
		list = "mcpServers"
	}
	return p.result(fmt.Sprintf("Then put these in place of the same servers in the client's file:\n\n{\n  %q: {\n%s\n  }\n}\n", list, strings.Join(entries, ",\n")))
}

// mcpServer is one entry of a client's file that is being read into an upstream.
type mcpServer struct {
	plan *plan
	*upstream
	entry member
	known *redact.Redactor
	sse   bool
	// query is what the client has to add to the gateway's URL.
	query string
}

func (s *mcpServer) add() error {
	address := cmp.Or(s.entry.get("url"), s.entry.get("serverUrl"), s.entry.get("httpUrl")).String()
	var read func() error
	switch {
	case len(s.plan.upstreams) == maxUpstreams:
		return fmt.Errorf("there are over %d servers", maxUpstreams)
	case s.entry.truncated: // a command that lacks its last arguments, such as --read-only, may do more
		return errors.New("not all of it could be read")
	case s.entry.get("disabled").String() == "true", s.entry.get("enabled").String() == "false":
		return errors.New("it is disabled")
	case len(s.entry.get("args").items())+len(s.entry.get("env").fields())+len(s.entry.get("headers").fields()) > maxSettings:
		return fmt.Errorf("it has over %d arguments, variables and headers", maxSettings)
	case strings.TrimSpace(s.entry.get("command").String()) != "":
		read = s.readCommand
	case address != "":
		read = func() error { return s.readURL(strings.TrimSpace(address)) }
	default:
		return errors.New("it has neither a command nor a url")
	}
	if err := s.plan.try(s.upstream, read); err != nil {
		return err
	}
	s.checkStateful(s.entry.name)
	for _, name := range []string{"cwd", "envFile", "oauth", "auth", "headersHelper", "disabledTools", "excludeTools", "includeTools"} {
		if s.entry.get(name) != nil {
			s.plan.note("%s: its %s was not carried over", s.entry.name, name)
		}
	}
	s.plan.upstreams = append(s.plan.upstreams, s.upstream)
	return nil
}

// checkStateful sets byKey if a name is that of a shell, a browser or the like.
func (s *mcpServer) checkStateful(name string) {
	s.byKey = s.byKey || stateful.MatchString(strings.Join(words(name), " "))
}

func (s *mcpServer) readCommand() error {
	command, listed := s.entry.get("command").text, s.entry.get("args")
	args := []string{command}
	if fields := strings.Fields(command); listed == nil && !strings.ContainsAny(fields[0], `/\`) && !strings.ContainsAny(command, `"'`) {
		args = fields // some clients take a whole command line
	}
	if listed.is(scalarKind) || listed.is(objectKind) || slices.ContainsFunc(listed.items(), func(m member) bool { return !m.is(scalarKind) }) {
		return errors.New("its args are not a list of strings")
	}
	for _, item := range listed.items() {
		args = append(args, item.text)
	}
	if at := slices.Index(args, "--"); at > 1 && at < len(args)-1 && strings.HasSuffix(args[0], "toolgw") && args[1] == "stdio" {
		s.plan.note("%s: toolgw stdio and its flags were taken off the command", s.entry.name)
		args = args[at+1:]
	}
	for i, arg := range args {
		s.command = append(s.command, s.argument(args, i))
		// The package's name shows what kind of server it is. The name of a launcher such
		// as npx, a flag or a folder does not.
		if (i > 0 || len(args) == 1) && i < 4 && !strings.HasPrefix(arg, "-") && !filePath.MatchString(arg) && packageName.MatchString(arg) && arg != "exec" {
			s.checkStateful(arg)
		}
	}
	if slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, ".") }) {
		s.plan.note("%s: its command has a relative path, which now starts at the config's folder", s.entry.name)
	}
	for _, v := range s.entry.get("env").fields() {
		if v.is(scalarKind) && s.entry.get("env", v.name) == v.node {
			s.env = append(s.env, setting{v.name, s.envValue(v.name, v.text)})
		}
	}
	return nil
}

func (s *mcpServer) readURL(text string) error {
	transport := strings.ToLower(cmp.Or(s.entry.get("type"), s.entry.get("transport")).String())
	text, _, _ = strings.Cut(text, "#")
	text, query, _ := strings.Cut(text, "?")
	s.sse = transport == "sse" || transport == "" && strings.HasSuffix(strings.TrimRight(text, "/"), "/sse")
	address, err := url.Parse(text)
	if err == nil && address.User != nil {
		address.User = nil
		text = address.String()
		if s.entry.get("headers", "Authorization") == nil {
			s.headers = append(s.headers, setting{"Authorization", filled("Basic ", s.hide("credentials", "USER:PASSWORD from the url", ", in base64"), "")})
		}
	}
	s.url = literal(text)
	if err != nil || !s.plainURL(text) {
		s.url = filled("", s.plan.variable(s.name+" url", "the url of "+s.entry.name+", without user, password or query", sampleURL), "")
	}
	if query != "" {
		s.query = "?QUERY"
		s.plan.note("%s: the url's query may hold a secret and is left out, so the client has to go on sending it: put it in place of QUERY below", s.entry.name)
	}
	for _, h := range s.entry.get("headers").fields() {
		if h.text != "" && s.entry.get("headers", h.name) == h.node {
			s.headers = append(s.headers, setting{h.name, s.headerValue(h.name, h.text)})
		}
	}
	if s.headers == nil && query == "" {
		s.plan.note("%s has no credential; if the client signs in to it through a browser, give the upstream headers or oauth", s.entry.name)
	}
	return nil
}

func (s *mcpServer) clientEntry() string {
	transport := "http"
	if s.sse {
		transport = "sse"
	}
	return fmt.Sprintf(`    %s: {"type": %q, "url": "%s/%s%s", "headers": {"Authorization": "Bearer TOKEN"}}`,
		quoteJSON(s.entry.name), transport, gatewayURL, s.name, s.query)
}

// quoteJSON quotes text as a JSON string. It escapes more than JSON requires: every
// character that a terminal might act on, and the { of a client's ${} reference.
func quoteJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) && !strings.ContainsRune(`"\{`, r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return `"` + b.String() + `"`
}
