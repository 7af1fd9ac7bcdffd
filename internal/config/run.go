package config

import (
	"fmt"
	"mime"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// maxRunName is as many bytes as a header may give a run's name.
const maxRunName = 255

// runTemplate compiles the key run. It returns nil for "", with which a tool drops its upstream's.
func (c compiler) runTemplate(f field[string]) *expr.Template {
	if f.value == "" {
		return nil
	}
	template := c.template(f, expr.BeforeSending)
	switch {
	case template == nil:
	case len(template.Expressions()) == 0:
		c.report.fail(f.origin, `would put every call in one run; fill it in from the call, as in "{{ args.claim }}"`)
	case reads(template, "run", "effect"):
		c.report.fail(f.origin, "cannot read run or effect, which are known only once the run is named")
	}
	return template
}

func reads(t *expr.Template, variables ...string) bool {
	return slices.ContainsFunc(t.Expressions(), func(e *expr.Expression) bool { return e.Reads(variables...) })
}

// NamesRuns reports whether any of the upstream's calls can get their run from the config.
func (u *Upstream) NamesRuns() bool {
	return slices.ContainsFunc(u.AllTools(), func(t *Tool) bool { return t.Run != nil })
}

// NameRun gives a call that names no run the one from its tool's key run. A call that lacks what the
// template reads stays in no run. One that may have it, in a form that cannot be used, is marked as
// malformed, or it could get around the revocation of its run.
//
// It then checks the headers that name the run to the upstream, which could not be filled in before.
func (t *Tool) NameRun(c *call.Call) *call.Problem {
	if c.Run != "" || t.Run == nil && !t.Upstream.AwaitsRun(c) {
		return nil
	}
	if t.Run != nil {
		name, err := runOf(t.Run, c)
		if name != "" {
			c.Run, c.RunFrom = name, t.Run.String()
		}
		if err != nil && c.Malformed == nil {
			c.Malformed = fmt.Errorf("its run is named by %s, and %w", t.Run, err)
		}
	}
	_, problem := t.Upstream.CallerHeaders.Fill(c)
	return problem
}

// AwaitsRun reports whether the upstream's headers need a run that NameRun may yet give the call.
func (u *Upstream) AwaitsRun(c *call.Call) bool {
	return c.Run == "" && u.CallerHeaders.ReadsRun() && u.NamesRuns()
}

func runOf(template *expr.Template, c *call.Call) (string, error) {
	read := *c
	if c.Body.Args == nil && reads(template, "args") {
		if c.Body.Opaque() && claimsArgs(c) {
			return "", c.Body.ParseErr
		}
		read.Body = call.Body{} // a file or a text has no arguments
	}
	name, err := template.FillIfGiven(expr.For(&read))
	name = call.TrimName(name)
	if len(name) > maxRunName || !utf8.ValidString(name) {
		return "", fmt.Errorf("that must give UTF-8 text of at most %d bytes", maxRunName)
	}
	return name, err
}

// claimsArgs reports whether a call says that its body is JSON or a form without files.
func claimsArgs(c *call.Call) bool {
	mediaType, _, _ := mime.ParseMediaType(c.Header.Get("Content-Type")) // the type is given even if a parameter is malformed
	return mediaType == jsonType || strings.HasSuffix(mediaType, "+json") || mediaType == "application/x-www-form-urlencoded"
}

// Variables returns the variables of a call that NameRun has not seen yet.
func (t *Tool) Variables(c *call.Call) *expr.Variables {
	if c.Run == "" && t.Run != nil {
		return expr.For(c).Without("run")
	}
	return expr.For(c)
}
