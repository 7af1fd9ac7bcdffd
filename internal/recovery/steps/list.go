package steps

import (
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/store"
)

const (
	// maxRunSize bounds the memory that one run's steps take. No condition can read those of a larger run.
	maxRunSize = 48 << 20
	// maxRunExtra bounds what is held of a run only to save work: parsed values, and contents that are stored apart.
	maxRunExtra = 32 << 20
	// stepOverhead estimates the memory of a step without its texts.
	stepOverhead = 384
)

// step is what the entries about one step add up to. Views share it, so a change makes a copy.
type step struct {
	expr.Step
	actionKey string
	// position is that of its first entry, and doneAt that of the entry which made it done. saw is as in Ending.
	position, doneAt, saw store.Position
	// reports are those that say that it is done.
	reports           []string
	hasResult, undone bool
}

// list is a run's log as far as it has been read.
type list struct {
	// steps are in the order of their first entries. Views share the slice, so it is only appended to.
	steps []*step
	// places has the index of each step by its id.
	places map[string]int
	// last is the position of the last entry, or zero.
	last store.Position
	// contents has some of those that are stored apart, by key.
	contents map[string]*expr.Content
	// size and extra count against maxRunSize and maxRunExtra.
	size, extra int
	// shared is set if a view may have steps as they are now.
	shared bool
}

func newList() *list { return &list{places: map[string]int{}, contents: map[string]*expr.Content{}} }

func (l *list) tooLarge() bool { return l.size > maxRunSize }

// apply takes in the next entry.
func (l *list) apply(e entry, at store.Position) {
	l.last = at
	i, known := l.places[e.Step.ID]
	if !known {
		// If its first entry does not add it, it stays out: an earlier one has expired, or was never made.
		l.places[e.Step.ID] = len(l.steps)
		l.steps = append(l.steps, l.ended(step{position: at, undone: e.Event != ended}, e))
		return
	}
	if l.shared {
		l.steps, l.shared = slices.Clone(l.steps), false
	}
	next := *l.steps[i]
	switch e.Event {
	case undone:
		next.undone = true
	case withdrawn:
		next.reports = slices.DeleteFunc(slices.Clone(next.reports), func(id string) bool { return id == e.Report })
		next.InDoubt = len(next.reports) == 0
	case ended:
		next = *l.ended(next, e)
	}
	l.steps[i] = &next
}

// ended returns a step with one more report of its ending. Once it is done, only a result that it lacks is taken.
func (l *list) ended(s step, e entry) *step {
	isDone := len(s.reports) > 0
	if !isDone || !e.Step.InDoubt && e.HasResult && !s.hasResult {
		s.Step, s.hasResult = e.Step, e.HasResult
		l.size += stepOverhead + len(s.Agent) + len(s.User) + len(s.Tool) + sizeOf(s.Content)
		if s.Content != nil {
			s.Content.Memoize = l.takeExtra(s.Content.ParsedSize())
		}
	}
	if e.ActionKey != "" {
		s.actionKey = e.ActionKey
	}
	if !isDone && !e.Step.InDoubt {
		s.doneAt = l.last
	}
	if !isDone && e.Saw != 0 {
		s.saw = e.Saw
	}
	if !e.Step.InDoubt && !slices.Contains(s.reports, e.Report) {
		s.reports = append(slices.Clip(s.reports), e.Report)
	}
	return &s
}

// takeExtra reports whether there is room for size more bytes that only save work, and counts them if so.
func (l *list) takeExtra(size int) bool {
	if l.extra+size > maxRunExtra {
		return false
	}
	l.extra += size
	return true
}
