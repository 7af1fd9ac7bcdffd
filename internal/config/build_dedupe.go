package config

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// buildDedupe lays a tool's own dedupe keys over those of its upstream, base.
func buildDedupe(r *report, own, base fileDedupe) Dedupe {
	compile := compiler{report: r}
	ignore := own.Ignore.or(base.Ignore).value
	for _, path := range ignore {
		if root, _, _ := strings.Cut(path.value, "."); root == "result" {
			r.fail(path.origin, "must be a part of the call: args.NAME, query.NAME or headers.NAME")
		}
	}
	d := Dedupe{
		Window:   own.Window.or(base.Window).value,
		By:       own.By.or(base.By).value,
		Ignore:   parsePaths(r, ignore),
		Identity: compile.template(own.Identity.or(base.Identity), expr.BeforeSending),
		Sets:     compile.template(own.Sets.or(base.Sets), expr.BeforeSending),
		Repeat:   own.Repeat.or(base.Repeat).value,
		Answer:   own.Answer.or(base.Answer).value,
	}
	keys := own.Keys.or(base.Keys)
	d.IgnoreKeys = keys.value == "ignore"
	if d.IgnoreKeys && (d.By == ByKey || d.By == ByRequiredKey) {
		r.fail(keys.origin, "cannot be ignore while dedupe.by goes by keys, since nothing would be deduplicated")
	}
	if d.Identity != nil {
		d.Repeat = cmp.Or(d.Repeat, RepeatNever)
		if len(d.Identity.Expressions()) == 0 {
			r.fail(own.Identity.or(base.Identity).origin, `has no {{ }}, so all calls would be one action; write it as "{{ args.order }}"`)
		}
	}
	d.Repeat = cmp.Or(d.Repeat, RepeatToken)
	for _, h := range own.Headers.or(base.Headers).value {
		name := headerName(r, h.origin, h.value)
		if slices.Contains(d.Ignore.Headers, name) {
			r.fail(h.origin, "is also in dedupe.ignore; a header either makes another action or is ignored")
		}
		d.Headers = append(d.Headers, name)
	}
	return d
}

var arrayIndex = regexp.MustCompile(`\[(\d*|\*)\]`)

// parsePaths parses a list such as [args.a.b, query.c], for dedupe.ignore and redact.
func parsePaths(r *report, items []field[string]) Paths {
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
			p.Headers = append(p.Headers, headerName(r, item.origin, rest))
		default:
			r.fail(item.origin, "must be a path such as args.a.b, query.c, headers.x-d or result.e")
		}
	}
	return p
}
