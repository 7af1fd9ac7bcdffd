package pipeline

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

const (
	// A diverged problem tells of up to maxShownWrites writes, with maxShownText bytes of the arguments and the result of each.
	maxShownWrites = 5
	maxShownText   = 1 << 10
)

// guard holds a new write while an earlier launch has writes that this one has not asked for again, since it may
// be one of them in other words. It waits, because a parallel call may be about to ask for them.
func (l *launch) guard(ctx context.Context) *call.Answer {
	if !l.needsGuard() {
		return nil
	}
	var unasked []resume.Earlier
	var err error
	look := func() bool {
		unasked, err = l.earlier().Unasked(context.WithoutCancel(ctx), l.judge, maxShownWrites+1)
		return err != nil || len(unasked) == 0
	}
	if !look() {
		how := idempotency.Beginning{Look: true, Remember: l.access.need != nil}
		switch verdict := l.actions.Begin(ctx, l.access.call, l.access.tool, how); {
		case verdict.Unknown: // it is no new write, and verify may yet settle it
			return nil
		case verdict.Answered():
			l.access.rec.noteAction(verdict)
			l.access.noteWait(verdict.Waited)
			return new(l.fromAction(ctx, verdict.Answer))
		}
		// A call that was denied or left waiting is told so again, as on the path. It is still checked before it is sent.
		if requested, _ := l.earlier().WasRequested(ctx, l.request); requested && l.access.need != nil {
			return nil
		}
		l.poll(ctx, l.access.tool.Hold, look)
		err = cmp.Or(err, l.store.Confirm(ctx))
	}
	switch {
	case err != nil:
		return launchRefusal(err)
	case len(unasked) > 0:
		return l.diverged(ctx, unasked)
	}
	l.guarded = true
	return nil
}

func (l *launch) earlier() resume.Guard { return resume.Guard{Launch: l.store} }

func (l *launch) needsGuard() bool {
	return l.request.Kind == resume.Guarded && !l.like.Repeats && !l.guarded && l.doubt == nil
}

// refuseSecondEffect refuses a call that has claimed an action, although an earlier launch has made that write. Its
// action does not stop it if it has a new random key or a new credential, or once the action's window is over.
func (l *launch) refuseSecondEffect(ctx context.Context, held *holds) *call.Answer {
	if l.store.IsFirst() || !l.request.Kind.Lasting() || held.isResend() {
		return nil
	}
	named, err := l.earlier().Named(ctx, l.judge, l.request.Name)
	if err != nil {
		return launchRefusal(err)
	}
	now := l.actions.Now()
	for _, earlier := range named {
		if earlier.Delivery != "" && l.store.HasAsked(earlier.Entry) { // it stops its own retries, so a later write has overwritten it
			continue
		}
		// A launch that has had a write's answer repeats that write under the usual rules, whose window begins anew.
		isOver := func(since int64) bool { return now.Sub(time.UnixMicro(since)) >= l.like.Window }
		mayBeAnothers := l.request.Kind == resume.Guarded && earlier.Content != l.request.Content
		isRetry := !mayBeAnothers && isOver(earlier.Ended) && !isOver(earlier.Asked)
		if isRetry {
			takenBack, err := l.isTakenBack(ctx, earlier.Entry, 0)
			if err != nil {
				return launchRefusal(err)
			}
			isRetry = !takenBack
		}
		isOpen := earlier.Now != call.Done && earlier.Content == l.request.Content
		if earlier.Action != held.action && (isRetry || isOpen || !l.store.HasAsked(earlier.Entry) && !mayBeAnothers) {
			refused := &call.Answer{Problem: earlierProblem(earlier.Entry, earlier.Now)}
			if earlier.Now == call.Done && !l.like.Repeats {
				refused.Repeat = l.like.Token
			}
			return refused
		}
	}
	if !l.needsGuard() {
		return nil
	}
	// The guard has left the call to its action or its request for approval, which have let it come this far.
	unasked, err := l.earlier().Unasked(ctx, l.judge, maxShownWrites+1)
	if err != nil {
		return launchRefusal(err)
	}
	if len(unasked) > 0 {
		return l.diverged(ctx, unasked)
	}
	return nil
}

// earlierProblem refuses a write that an earlier launch has made. outcome is that of the earlier one.
func earlierProblem(e *resume.Entry, outcome call.Outcome) *call.Problem {
	var p *call.Problem
	switch outcome {
	case call.Done:
		p = call.Refusef(call.Duplicate, "This call was not sent, because an earlier launch of this run has done the same action, as call %s. "+
			"Rewording it will not help. If a second one is really needed, ask a person.", e.Call)
	case call.Pending:
		p = call.Refusef(call.InProgress, "An earlier launch of this run has made this call, as %s, and it has not ended yet. It was not sent a second time. "+
			"Wait, then send exactly the same call again to get its result.", e.Call)
		p.Outcome = call.Pending
	default:
		p = call.Refusef(call.OutcomeUnknown, "An earlier launch of this run has sent this action, as call %s, and it may or may not have happened. "+
			"It was not sent again. Do not reword it or try another way: check the tool's state with a read, or ask a person to resolve that call.", e.Call)
		p.Outcome = call.Unknown
	}
	p.DuplicateOf = cmp.Or(e.Action, e.Call)
	return p
}

// notKeptProblem stands for the answer of a done write that has none to replay.
func notKeptProblem(e *resume.Entry) *call.Problem {
	p := call.Refusef(call.Duplicate, "An earlier launch of this run has done this action, as call %s. It was not done again. "+
		"Its answer was lost, or too large to keep; read the current state from the tool if you need it.", e.Call)
	p.Outcome, p.DuplicateOf = call.Done, cmp.Or(e.Action, e.Call)
	return p
}

// shown returns what a later launch may be told of the call.
func (l *launch) shown() *resume.Shown {
	record := l.access.rec.request()
	args := l.access.rec.toldArgs()
	if record.Query != nil {
		args = slices.Concat(record.Query, []byte(" "), args)
	}
	return &resume.Shown{
		Upstream: record.Upstream, Tool: record.Tool, Method: record.Method, Path: record.Path, Args: shorten(args),
		Readers: l.readers(l.owner), Judged: l.access.admission.judgesAnswer,
	}
}

// readers names an owner together with all else that decides whether it may make a call.
func (l *launch) readers(owner string) string {
	return digest(append([]string{owner, l.access.admission.config.Policy.Version}, l.access.call.Caller.Scopes...)...)
}

func (l *launch) diverged(ctx context.Context, unasked []resume.Earlier) *call.Answer {
	p := call.Refusef(call.Diverged, "This call was not sent. This agent was started again, and an earlier launch of its run made writes, such as call %s, "+
		"that this launch has not asked for again. This call may be one of them in other words. If it is, do not make it again: "+
		"sending that earlier call exactly as it was gives its result. If you cannot tell, ask a person.", unasked[0].Call)
	p.Unrecorded = " The earlier writes:" // their results are not redacted
	for _, earlier := range unasked[:min(len(unasked), maxShownWrites)] {
		p.Unrecorded += fmt.Sprintf("\n- %s (%s): %s", earlier.Call, earlier.Now, l.describe(ctx, earlier.Entry))
	}
	if len(unasked) > maxShownWrites {
		p.Unrecorded += "\n- and more"
	}
	p.Detail, p.DuplicateOf = p.Detail+p.Unrecorded, unasked[0].Action
	return &call.Answer{Problem: p, Repeat: l.like.Token}
}

// describe tells of an earlier write. Its path, arguments and result are only for a caller who could have it replayed,
// and its result only if no rule has a say in that.
func (l *launch) describe(ctx context.Context, e *resume.Entry) string {
	shown, its := e.Shown, *l.access.call
	its.Upstream, its.Tool, its.Via, its.ViaTool = shown.Upstream, shown.Tool, "", ""
	mayRead := shown.Readers == l.readers(l.owner) || shown.Readers == l.readers(l.caller.Name)
	if !mayRead || l.access.revocations.Check(ctx, &its) != nil {
		return cmp.Or(shown.Tool, shown.Method) + " at " + shown.Upstream + ", which was sent with other credentials or under another policy"
	}
	text := cmp.Or(shown.Tool, shown.Method+" "+shown.Path) + " at " + shown.Upstream + " with " + cmp.Or(shown.Args, "no arguments")
	if shown.Judged {
		return text
	}
	if answer, _ := l.store.AnswerOf(ctx, e); answer != nil && answer.Response != nil { // the refusal is right without it
		body, _ := decoded(answer.Response, maxShownText+1) // its start is enough
		text += ", whose result was " + shorten(body)
	}
	return text
}

func shorten(text []byte) string {
	if len(text) > maxShownText {
		return strings.ToValidUTF8(string(text[:maxShownText]), "") + "… (shortened)"
	}
	return strings.ToValidUTF8(string(text), "")
}
