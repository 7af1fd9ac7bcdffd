package recovery

import (
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/share"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxWhole bounds one unredacted result in a journal, and maxAllWhole all of them.
	maxWhole    = 256 << 10
	maxAllWhole = 16 << 20
	// maxPageAnswers bounds the stored answers that are loaded for one page.
	maxPageAnswers = 1 << 20

	// Each read of a journal holds a page in memory. Reads beyond maxReaders wait for their turn.
	maxReaders  = 4
	longestWait = 30 * time.Second
)

// errStopped ends the writing of a journal whose reader has lost its access.
var errStopped = errors.New("the reader may not go on")

// ReadJournal writes the Journal of c.Run to w as JSON, for an authenticated agent. asked is the run
// that the request's path names, or empty. After a problem, w may have the start of the journal.
//
// An agent sees its own steps. One whose token names the run sees the others too, as far as reader.screen
// allows. If it may see none, it gets an empty journal, as for a run that does not exist.
func (rs *Runs) ReadJournal(ctx context.Context, w io.Writer, c *call.Call, asked string) *call.Problem {
	if problem := rs.Revocations.Check(ctx, c); problem != nil {
		return problem
	}
	if c.Run == "" {
		return call.Refuse(call.BadRequest, "No run is named. Name one in the path or in the Toolgw-Run header.")
	}
	if asked != "" && asked != c.Run {
		return call.Refuse(call.Denied, "This token is bound to another run.")
	}
	turn := rs.readers.For(share.Holder{Agent: share.Agent{Issuer: c.Caller.Issuer, Name: c.Caller.Agent}})
	defer turn.Release()
	waiting, cancel := context.WithTimeout(ctx, longestWait)
	defer cancel()
	if !turn.Await(waiting, 1, share.Bound{Most: maxReaders}) {
		return call.Refuse(call.Unavailable, "The gateway is busy with other journals. Ask again in a moment.")
	}
	r := &reader{runs: rs, call: c, name: rs.Actions.ExactCaller(c), withTraits: map[string]string{}, room: maxAllWhole}
	return r.read(ctx, w)
}

// reader is one agent's read of a journal.
type reader struct {
	runs *Runs
	call *call.Call
	// name is that of the reader's own steps.
	name string
	// withTraits has the reader's name at each upstream that has been asked about.
	withTraits map[string]string
	// room is how many more bytes of whole results the journal may hold.
	room int
	// unanswered is set once the decision point has failed to answer. It is not asked again.
	unanswered bool
}

func (r *reader) read(ctx context.Context, w io.Writer) *call.Problem {
	rs := r.runs
	h, err := rs.read(ctx, Scope{Run: r.call.Run})
	if errors.Is(err, ErrTooManyCalls) {
		return call.Refuse(call.TooLarge, "This run has too many calls to be shown.")
	} else if err != nil {
		return cannotRead(err)
	}
	h.steps, _ = withoutTraces(h.steps)
	if r.call.Caller.Run == "" {
		h.steps = slices.DeleteFunc(h.steps, func(s *step) bool { return !r.owns(s) })
	}
	var lostAccess *call.Problem
	err = rs.write(ctx, w, Journal{ID: r.call.Run}, r.pages(h.steps), func(page []shownStep) error {
		if err := r.addWholeResults(ctx, page); err != nil {
			return err
		}
		for i := range page {
			r.screen(ctx, &page[i])
		}
		// Reading took time, in which the caller may have been revoked.
		if lostAccess = rs.Revocations.Check(ctx, r.call); lostAccess != nil {
			return errStopped
		}
		return nil
	})
	if lostAccess == nil && err != nil {
		return cannotRead(err)
	}
	return lostAccess
}

// cannotRead returns the problem of a journal that could not be read.
func cannotRead(err error) *call.Problem {
	if errors.Is(err, store.ErrHistoryAway) {
		return call.CannotAsk("PostgreSQL, which holds its history", err)
	}
	return call.CannotAsk("its store", err)
}

func (r *reader) owns(s *step) bool { return r.is(s.caller, s.upstream) }

// is reports whether the name of a caller at an upstream is the reader's.
func (r *reader) is(caller, upstream string) bool {
	u := r.runs.Config.Upstream(upstream)
	if caller == r.name || u == nil {
		return caller == r.name
	}
	if r.withTraits[upstream] == "" {
		c := *r.call
		c.Traits = u.Traits(&c)
		r.withTraits[upstream] = r.runs.Actions.ExactCaller(&c)
	}
	return caller == r.withTraits[upstream]
}

// wantsAnswer reports whether a step's stored answer is to be loaded. It is shown only if the step's
// own call got it. Otherwise it may be the answer to another caller, who did the action later.
func (r *reader) wantsAnswer(s *step) bool {
	gotIt := s.sent && (s.outcome == call.Done || s.outcome == call.Pending) || s.decision == pipeline.DecisionReplayed
	return gotIt && s.action != "" && r.owns(s) && s.size <= min(maxWhole, r.room)
}

// pages splits steps so that no page needs more than about maxPageAnswers of stored answers.
func (r *reader) pages(steps []*step) iter.Seq[[]*step] {
	return func(yield func([]*step) bool) {
		for rest := steps; len(rest) > 0; {
			n := 0
			for bytes := 0; n < min(len(rest), r.runs.recordsAtOnce()) && bytes < maxPageAnswers; n++ {
				if r.wantsAnswer(rest[n]) {
					bytes += rest[n].size
				}
			}
			if !yield(rest[:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// addWholeResults gives the reader's own steps the tool's answers, while their actions are remembered.
func (r *reader) addWholeResults(ctx context.Context, page []shownStep) error {
	var measured, unmeasured []*shownStep
	for i := range page {
		switch s := &page[i]; {
		case s.step.lostAnswer() && s.Outcome == call.Done && r.owns(s.step): // it may have been recovered since
			unmeasured = append(unmeasured, s)
		case !r.wantsAnswer(s.step):
		case s.step.outcome == call.Pending: // a task, whose result came later
			unmeasured = append(unmeasured, s)
		case s.step.size > 0:
			measured = append(measured, s)
		case s.Result.Kind() != 'n': // format 1 did not note the size
			unmeasured = append(unmeasured, s)
		}
	}
	for _, some := range append(slices.Collect(slices.Chunk(unmeasured, actionsAtOnce)), measured) {
		refs := make([]idempotency.Ref, len(some))
		for i, s := range some {
			refs[i] = s.step.ref()
		}
		actions, err := r.runs.Actions.FindAll(ctx, refs)
		if err != nil {
			return err
		}
		for i, s := range some {
			r.addWholeResult(s, actions[i])
		}
	}
	return nil
}

func (r *reader) addWholeResult(s *shownStep, action idempotency.Action) {
	answer := action.Response
	switch {
	case answer == nil:
		return
	case s.step.outcome == call.Pending && !r.is(action.Caller, s.step.upstream): // its task failed, and another caller did it
		return
	case s.step.lostAnswer() && (!answer.Recovered || action.SentBy != s.step.id):
		return
	}
	if whole := wholeResult(answer); whole != nil && len(whole) <= r.room {
		s.Result, s.Whole, r.room = whole, true, r.room-len(whole)
		if answer.Recovered {
			s.Status, s.Recovered = answer.Status, true
		}
	}
}

func wholeResult(response *call.Response) jsontext.Value {
	if response == nil || len(response.Body) == 0 {
		return nil
	}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), maxWhole)
	if err != nil || len(body) > maxWhole {
		return nil
	}
	if value := jsontext.Value(body); value.IsValid() {
		return value
	}
	quoted, err := jsontext.AppendQuote(nil, body)
	if err != nil { // not text
		return nil
	}
	return quoted
}
