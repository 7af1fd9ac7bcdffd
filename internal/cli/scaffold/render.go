package scaffold

import (
	"fmt"
	"strings"

	"github.com/toolgw/toolgw/internal/call/guess"
)

func (p *plan) yaml() string {
	var b strings.Builder
	b.WriteString("# Written by `toolgw init`. Read it before you rely on it.\n")
	if len(p.variables) > 0 {
		b.WriteString("# It holds no secret, so `toolgw check` and `toolgw serve` refuse it until these variables are set:\n")
	}
	for _, v := range p.variables {
		fmt.Fprintf(&b, "#   %s: %s\n", v.name, sanitize(v.meaning))
	}
	b.WriteString("\nauth: {}  # accepts the tokens that `toolgw token` makes\nupstreams:\n")
	for _, u := range p.upstreams {
		b.WriteString(u.yaml())
	}
	return b.String()
}

func (u *upstream) yaml() string {
	var b strings.Builder
	fmt.Fprintf(&b, "  %s:  # agents call %s/%s\n", key(u.name), gatewayURL, u.name)
	if u.command == nil {
		fmt.Fprintf(&b, "    url: %s\n", u.url)
	} else {
		fmt.Fprintf(&b, "    command: %s\n", list(u.command))
	}
	if u.mcp {
		b.WriteString("    protocol: mcp\n")
	}
	writeSettings(&b, "env", u.env)
	writeSettings(&b, "headers", u.headers)
	writeSettings(&b, "oauth", u.oauth)
	if u.byKey {
		b.WriteString("    # This looks like a shell, a browser or the like, where the same call is often meant twice.\n" +
			"    dedupe: {by: key}  # only calls that carry an idempotency key are deduplicated\n")
	}
	if len(u.tools) > 0 {
		b.WriteString("    # A call that matches no tool is denied, so delete the tools that agents should not have.\n" +
			"    # GET is a read, PUT and DELETE are idempotent, and the rest are writes, which run at most once.\n" +
			"    # A line that is commented out is a guess: check it against the API before you use it.\n" +
			"    tools:\n")
	}
	for _, t := range u.tools {
		b.WriteString(t.yaml())
	}
	return b.String()
}

func list(items []scalar) scalar {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = string(item)
	}
	return scalar("[" + strings.Join(texts, ", ") + "]")
}

func writeSettings(b *strings.Builder, name string, settings []setting) {
	if len(settings) > 0 {
		fmt.Fprintf(b, "    %s:\n", name)
	}
	for _, s := range settings {
		fmt.Fprintf(b, "      %s: %s\n", key(s.name), s.value)
	}
}

func (t *tool) yaml() string {
	var lines []string
	if t.keyHeader != "" {
		lines = append(lines, fmt.Sprintf("key_header: %s  # if the API ignores it, a write can run twice", literal(t.keyHeader)))
	}
	if t.guess != guess.None {
		lines = append(lines, fmt.Sprintf("dedupe: {by: retry}  # a guess: it %s, so an equal call is sent again", t.guess))
	}
	if t.search {
		lines = append(lines, "# effect: read  # only if it changes nothing: a read is never deduplicated")
	}
	if t.undo != "" {
		lines = append(lines, fmt.Sprintf("# undo: {request: %s}", literal(t.undo)))
	}
	match := literal(t.pattern.String())
	if lines == nil {
		return fmt.Sprintf("      %s: {match: %s}\n", key(t.name), match)
	}
	return fmt.Sprintf("      %s:\n        match: %s\n        %s\n", key(t.name), match, strings.Join(lines, "\n        "))
}
