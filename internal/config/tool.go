package config

import (
	"cmp"
	"mime"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
)

var arrayIndex = regexp.MustCompile(`\[(\d*|\*)\]`)

// tool lays a tool's own settings over its upstream's. For unlisted calls the
// name is empty and both are the upstream's.
func (r *resolver) tool(u *Upstream, name string, own, base settings) *Tool {
	t := &Tool{
		Name:      name,
		Upstream:  u,
		Timeout:   own.Timeout.or(base.Timeout).value,
		Hold:      own.Hold.or(base.Hold).value,
		Retries:   own.Retries.or(base.Retries).value,
		KeyHeader: r.keyHeader(own.KeyHeader.or(base.KeyHeader), u),
		NotRunOn:  values(own.NotRunOn.or(base.NotRunOn)),
		Breaker: Breaker{
			Name:     u.Name,
			Failures: own.Breaker.value.Failures.or(base.Breaker.value.Failures).value,
			Cooldown: own.Breaker.value.Cooldown.or(base.Breaker.value.Cooldown).value,
		},
		Dedupe: r.dedupe(own.Dedupe.value, base.Dedupe.value),
	}
	t.Effect, t.EffectOf = r.effect(own.Effect.or(base.Effect))
	if t.RetryHold = t.Hold; !own.Hold.or(base.Hold).set {
		t.RetryHold = max(t.Hold, t.Timeout)
	}
	t.Guessed = name == "" && !base.Effect.set && !base.Dedupe.value.By.set && t.Dedupe.Repeat == RepeatToken
	t.LoopsByRetry = own.Loop.set || base.Loop.set || r.top.Loop.set
	t.FailedWhen = r.condition(own.FailedWhen.or(base.FailedWhen), expr.AfterAnswer)
	t.UnknownWhen = r.condition(own.UnknownWhen.or(base.UnknownWhen), expr.AfterAnswer)
	t.ErrorIsUnknown = own.IsError.or(base.IsError).value == "unknown"
	r.onlyMCP(u, own.IsError.origin)
	t.Approval.Expires = r.top.Approvals.value.Expires.value
	t.Loop = Loop{
		Repeats: own.Loop.value.Repeats.or(base.Loop.value.Repeats).or(r.top.Loop.value.Repeats).value,
		Window:  own.Loop.value.Window.or(base.Loop.value.Window).or(r.top.Loop.value.Window).value,
	}
	redact := base.Redact.value
	if name != "" {
		redact = slices.Concat(redact, own.Redact.value)
		if own.Breaker.set {
			t.Breaker.Name += "." + name
		}
	}
	t.Redact = r.paths(redact)
	for _, f := range own.Fallback.or(base.Fallback).value {
		fallback := r.fallback(f, u)
		if fallback.Tool = f.value.Tool.value; f.value.Tool.set && name == "" {
			r.fail(f.value.Tool.origin, "applies only to the fallback of one tool")
		}
		readsOnly := f.value.Stale.set || f.value.Static.set
		switch {
		case !readsOnly || t.Effect == "" || t.Effect == call.Read:
			t.Fallbacks = append(t.Fallbacks, fallback)
		case name != "" && own.Fallback.set:
			r.fail(f.origin, "stale and static answer only reads, and this tool's effect is %s; it can fall back only to a url", t.Effect)
		}
	}
	if u.Observe {
		t.Hold, t.RetryHold, t.Retries, t.KeyHeader, t.Fallbacks = 0, 0, 0, "", nil
	}
	return t
}

func (r *resolver) dedupe(own, base fileDedupe) Dedupe {
	ignore := own.Ignore.or(base.Ignore).value
	for _, path := range ignore {
		if root, _, _ := strings.Cut(path.value, "."); root == "result" {
			r.fail(path.origin, "must be a part of the call: args.NAME, query.NAME or headers.NAME")
		}
	}
	d := Dedupe{
		Window:   own.Window.or(base.Window).value,
		By:       own.By.or(base.By).value,
		Ignore:   r.paths(ignore),
		Identity: r.template(own.Identity.or(base.Identity), expr.BeforeSending),
		Sets:     r.template(own.Sets.or(base.Sets), expr.BeforeSending),
		Repeat:   own.Repeat.or(base.Repeat).value,
		Answer:   own.Answer.or(base.Answer).value,
	}
	if d.Identity != nil {
		d.Repeat = cmp.Or(d.Repeat, RepeatNever)
		if len(d.Identity.Holes()) == 0 {
			r.fail(own.Identity.or(base.Identity).origin, `has no {{ }}, so all calls would be one action; write it as "{{ args.order }}"`)
		}
	}
	d.Repeat = cmp.Or(d.Repeat, RepeatToken)
	for _, h := range own.Headers.or(base.Headers).value {
		name := r.headerName(h.origin, h.value)
		if slices.Contains(d.Ignore.Headers, name) {
			r.fail(h.origin, "is also in dedupe.ignore; a header either makes another action or is ignored")
		}
		d.Headers = append(d.Headers, name)
	}
	return d
}

func (r *resolver) paths(items []field[string]) Paths {
	var p Paths
	for _, item := range items {
		root, rest, _ := strings.Cut(item.value, ".")
		names := strings.Split(item.value, ".")[1:]
		switch {
		case slices.Contains(names, ""):
			r.fail(item.origin, "has a dot with no name after it")
		case strings.Contains(item.value, ", "):
			r.fail(item.origin, "must be one path; write several as a list, such as [args.a, args.b]")
		case root != "query" && arrayIndex.MatchString(item.value):
			r.fail(item.origin, "needs no [ ]: a path passes through arrays, so args.items.sku is the sku of every item")
		case root == "args":
			p.Args = append(p.Args, names)
		case root == "result":
			p.Result = append(p.Result, names)
		case root == "query" && rest != "":
			p.Query = append(p.Query, rest)
		case root == "headers" && rest != "":
			p.Headers = append(p.Headers, r.headerName(item.origin, rest))
		default:
			r.fail(item.origin, "must be a path such as args.a.b, query.c, headers.x-d or result.e")
		}
	}
	return p
}

func (r *resolver) fallback(item field[fileFallback], u *Upstream) Fallback {
	f := item.value
	r.onlyMCP(u, f.Tool.origin)
	if f.Upstream.set {
		return r.fallbackOnUpstream(f, u)
	}
	r.exactlyOne(item.origin, "url, stale and static", f.URL.or(f.Tool).origin, f.Stale.origin, f.Static.origin)
	switch {
	case f.URL.set && f.Headers.set:
		return Fallback{URL: r.baseURL(f.URL), Headers: r.headers(f.Headers), Credentials: append(headerCredentials(f.Headers), r.querySecrets(f.URL)...)}
	case f.URL.set:
		return Fallback{URL: r.baseURL(f.URL), Headers: u.Headers, Credentials: slices.Concat(u.Credentials, r.querySecrets(f.URL)), OAuth: u.OAuth}
	case f.Headers.set:
		r.fail(f.Headers.origin, "applies only to a url fallback")
		return Fallback{}
	case f.Tool.set:
		return Fallback{URL: u.URL}
	case f.Static.set:
		return Fallback{Static: r.static(f.Static.value)}
	default:
		return Fallback{Stale: f.Stale.value}
	}
}

func (r *resolver) static(f fileStatic) *Static {
	s := &Static{Status: f.Status.value, ContentType: cmp.Or(f.ContentType.value, f.Body.value.contentType), Body: f.Body.value.data}
	if len(s.Body) > 0 && (s.Status == http.StatusNoContent || s.Status == http.StatusNotModified) {
		r.fail(f.Body.origin, "cannot go with status %d, which has no body", s.Status)
	}
	if f.ContentType.set {
		media, _, err := mime.ParseMediaType(s.ContentType)
		if err != nil || !strings.Contains(media, "/") || !validHeaderValue(s.ContentType) {
			r.fail(f.ContentType.origin, "must be a media type such as application/json")
		}
	}
	return s
}
