package pipeline

import (
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	"github.com/toolgw/toolgw/internal/store"
)

// noteMarks returns the writes that say what the call has taken back.
func (l *launch) noteMarks(end ending) []store.Write {
	if l.request.Kind == resume.Looks || end.sent.count == 0 || end.outcome != call.Done {
		return nil
	}
	return l.marks().Note(guess.Marks(l.access.call))
}

// marks returns those at the call's place. That includes the upstream's dedupe.headers, so that one tenant's delete frees no other tenant's create.
func (l *launch) marks() resume.Marks {
	upstream := l.access.tool.Upstream
	parts := []string{l.owner, upstream.Server()}
	for _, name := range slices.Sorted(slices.Values(upstream.Unlisted.Dedupe.Headers)) {
		parts = append(append(parts, name), l.access.call.Header[name]...)
	}
	return resume.Marks{Launch: l.store, Place: digest(parts...)}
}

// judgeEqual is the resume.Judge for entries with the call's own content. A write counts as undone if a launch
// has taken it back before any asked for it again.
func (l *launch) judgeEqual(ctx context.Context, e *resume.Entry) (resume.Standing, error) {
	now, err := l.judge(ctx, e)
	if err != nil || now.Outcome != call.Done || !l.store.WentLiveSince(e) {
		return now, err
	}
	takenBack, err := l.isTakenBack(ctx, e, e.Seen)
	if takenBack {
		now = resume.Standing{Answer: resume.Answer{Outcome: call.NotRun}}
	}
	return now, err
}

// isTakenBack reports whether a launch whose number is above after has taken back a done write with the call's
// content. As without a launch, nothing takes back one that goes by a key or an identity, or may never be repeated.
func (l *launch) isTakenBack(ctx context.Context, e *resume.Entry, after int64) (bool, error) {
	if l.request.Kind != resume.Guarded || l.access.tool.Dedupe.Repeat == config.RepeatNever || e.Ended == 0 {
		return false, nil
	}
	kept, err := l.store.AnswerOf(ctx, e)
	if err != nil {
		return false, err
	}
	var result []byte
	if kept != nil && kept.Response != nil {
		result, _ = decoded(kept.Response, maxDecoded) // its start is enough
	}
	return l.marks().IsTakenBack(ctx, e, after, guess.NewDone(l.access.call, result))
}
