package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/schema"
)

var toolName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,128}$`)

// maxLimit keeps a limit's counter within 64 bits.
const maxLimit = 1e12

// toolDefaults are the top-level keys that every tool inherits.
type toolDefaults struct {
	loop            field[fileLoop]
	approvalExpires field[time.Duration]
}

// toolBuilder builds the tools of one upstream.
type toolBuilder struct {
	report    *report
	compile   compiler
	fallbacks fallbackBuilder
	folder    folder
	known     *knownSecrets
	admin     Admin
	upstream  *Upstream
	// base holds the upstream's settings, which its tools inherit and may override.
	base     settings
	defaults toolDefaults
}

// unlisted returns the settings for the calls that match no listed tool.
func (b toolBuilder) unlisted(f guards) *Tool {
	t := b.inherit("", b.base)
	b.addGuards(t, b.upstream.Name, f)
	return t
}

// listed returns the tools under the key tools, in the file's order. It leaves out an
// HTTP tool whose match has a mistake. The upstream's Unlisted must be set already.
func (b toolBuilder) listed(f named[fileTool]) []*Tool {
	u := b.upstream
	var tools []*Tool
	for i := range f.value {
		entry := &f.value[i]
		if !toolName.MatchString(entry.name) && u.MCP == nil { // an MCP server chooses its own names
			b.report.fail(entry.origin, "a tool's name is up to 128 letters, digits, dots, _ and -")
		}
		t := b.inherit(entry.name, entry.value.settings)
		if u.MCP == nil {
			setRoute(b.report, t, entry.value, tools)
		} else {
			b.report.failIfSet("applies only to HTTP; an MCP tool goes by its name", entry.value.Match.origin, entry.value.When.origin)
		}
		if u.MCP != nil || t.Match != nil {
			tools = append(tools, t)
		}
		b.addOwnKeys(t, &entry.value)
	}
	return tools
}

// inherit returns a tool with its own settings laid over its upstream's. For unlisted
// calls the name is empty, and own is the upstream's settings.
func (b toolBuilder) inherit(name string, own settings) *Tool {
	u, base, loop := b.upstream, b.base, b.defaults.loop
	hold := own.Hold.or(base.Hold)
	t := &Tool{
		Name:        name,
		Upstream:    u,
		Timeout:     own.Timeout.or(base.Timeout).value,
		Hold:        hold.value,
		RetryHold:   hold.value,
		Retries:     own.Retries.or(base.Retries).value,
		KeyHeader:   b.keyHeader(own.KeyHeader.or(base.KeyHeader)),
		KeyLifetime: own.KeyLifetime.or(base.KeyLifetime).value,
		NotRunOn:    values(own.NotRunOn.or(base.NotRunOn)),
		Breaker: Breaker{
			Name:     u.Name,
			Failures: own.Breaker.value.Failures.or(base.Breaker.value.Failures).value,
			Cooldown: own.Breaker.value.Cooldown.or(base.Breaker.value.Cooldown).value,
		},
		Dedupe: buildDedupe(b.report, own.Dedupe.value, base.Dedupe.value),
		Loop: Loop{
			Repeats: own.Loop.value.Repeats.or(base.Loop.value.Repeats).or(loop.value.Repeats).value,
			Window:  own.Loop.value.Window.or(base.Loop.value.Window).or(loop.value.Window).value,
		},
		LoopsByRetry:   own.Loop.set || base.Loop.set || loop.set,
		FailedWhen:     b.compile.condition(own.FailedWhen.or(base.FailedWhen), expr.AfterAnswer),
		UnknownWhen:    b.compile.condition(own.UnknownWhen.or(base.UnknownWhen), expr.AfterAnswer),
		ErrorIsUnknown: own.IsError.or(base.IsError).value == "unknown",
		ResumeLive:     own.Resume.or(base.Resume).value == "live",
		QueueFor:       own.Queue.value.For.or(base.Queue.value.For).value,
		Approval:       Approval{Expires: b.defaults.approvalExpires.value},
	}
	t.Effect, t.EffectOf = b.effect(own.Effect.or(base.Effect))
	t.Run = b.compile.runTemplate(own.Run.or(base.Run))
	if !hold.set {
		t.RetryHold = max(t.Hold, t.Timeout)
	}
	t.Guessed = name == "" && !base.Effect.set && !base.Dedupe.value.By.set && t.Dedupe.Repeat == RepeatToken
	onlyMCP(b.report, u, own.IsError.origin)
	redacted := base.Redact.value
	if name != "" {
		redacted = slices.Concat(redacted, own.Redact.value)
		if own.Breaker.set {
			t.Breaker.Name += "." + name
		}
	}
	t.Redact = parsePaths(b.report, redacted)
	t.Fallbacks = b.fallbacks.build(t, own.Fallback, base.Fallback)
	if u.Observe {
		t.Hold, t.RetryHold, t.Retries, t.QueueFor, t.KeyHeader, t.Fallbacks = 0, 0, 0, 0, "", nil
	}
	return t
}

// addOwnKeys applies the keys of a listed tool that do not override its upstream's.
// It runs after the tool's match is known, since expressions may read its parameters.
func (b toolBuilder) addOwnKeys(t *Tool, f *fileTool) {
	t.Allow, t.Limits = b.upstream.Unlisted.Allow, b.upstream.Unlisted.Limits
	b.addGuards(t, b.upstream.Name+"."+t.Name, f.guards)

	recovery := recoveryBuilder{report: b.report, compile: b.compile, known: b.known, admin: b.admin, tool: t}
	t.Approval = recovery.approval(f.Approval)
	t.Lock = recovery.lock(f.Lock)
	if t.Dedupe.Identity != nil {
		b.compile.checkParams(f.Dedupe.value.Identity.origin, t, t.Dedupe.Identity.Expressions()...)
	}
	if f.Run.set && t.Run != nil {
		b.compile.checkParams(f.Run.origin, t, t.Run.Expressions()...)
	}
	t.Verify = recovery.verify(f.Verify)
	t.Undo = recovery.undo(f.Undo)

	t.ArgsSchema, t.ResultSchema = b.schema(&f.Schema.value.Args), b.schema(&f.Schema.value.Result)
}

// keyHeader refuses a header that already has a fixed value, because a resend is safe
// only if the upstream sees the gateway's idempotency key in it.
func (b toolBuilder) keyHeader(f field[string]) string {
	if f.value == "" {
		return ""
	}
	name := settableHeader(b.report, f.origin, f.value)
	if _, fixed := b.upstream.Headers[name]; fixed || name == "Host" {
		b.report.fail(f.origin, "names a header that has a fixed value; it must carry a new key for each action")
	}
	return name
}

// effect returns either a fixed effect, or a template that gives one for each call.
func (b toolBuilder) effect(f field[string]) (call.Effect, *expr.Template) {
	if strings.Contains(f.value, "{{") {
		return "", b.compile.template(f, expr.BeforeSending)
	}
	effect := call.Effect(f.value)
	if f.set && !effect.Valid() {
		b.report.fail(f.origin, "%v", notOneOf([]string{"read", "idempotent", "write"}, f.value))
	}
	return effect, nil
}

// addGuards appends an allow condition and limits to those that t has. owner is where
// they were written, as UPSTREAM or UPSTREAM.TOOL.
func (b toolBuilder) addGuards(t *Tool, owner string, f guards) {
	if condition := b.compile.policy(f.Allow, expr.BeforeSending, t); condition != nil {
		t.Allow = append(slices.Clip(t.Allow), Allow{Name: owner + ".allow", Condition: condition})
	}
	for i, item := range f.Limits.value {
		limit := b.limit(item.value, owner)
		limit.Name = fmt.Sprintf("%s.limits[%d]", owner, i)
		if slices.ContainsFunc(t.Limits, func(other Limit) bool { return other.Counter == limit.Counter }) {
			b.report.fail(item.origin, "has the same per, window and cost as an earlier limit; keep the lower one")
		}
		t.Limits = append(slices.Clip(t.Limits), limit)
	}
}

func (b toolBuilder) limit(f fileLimit, owner string) Limit {
	limit := Limit{Per: slices.Compact(slices.Sorted(slices.Values(values(f.Per)))), Window: f.Window.value, Max: f.Max.value}
	limit.Counter = fmt.Sprintf("%s %v %d %s", owner, limit.Per, limit.Window, f.Cost.value)
	if len(limit.Per) == 0 {
		b.report.fail(f.Per.origin, "must list agent, user, run or all")
	}
	if !(limit.Max >= 0 && limit.Max <= maxLimit) { // written this way to refuse NaN too
		b.report.fail(f.Max.origin, "must be from 0 to 1e12")
	}
	limit.Cost = b.compile.number(f.Cost)
	return limit
}

// schema compiles a JSON Schema that is written in place, or is in a file. It replaces
// a path in f with the file's content, so that the policy's version covers the content.
func (b toolBuilder) schema(f *field[body]) *schema.Schema {
	if !f.set {
		return nil
	}
	if f.value.contentType != jsonType {
		path := b.folder.path(string(f.value.data))
		data, err := b.folder.sources.readText(path)
		if err != nil {
			b.report.fail(f.origin, "cannot read %s: %v", path, err)
			return nil
		}
		f.value = body{jsonType, data}
	}
	s, err := schema.Compile(f.value.data)
	if err != nil {
		b.report.fail(f.origin, "%v", err)
	}
	return s
}
