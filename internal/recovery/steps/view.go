package steps

import (
	"cmp"
	"context"
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	// One call fetches contents that are stored apart up to fetchAtOnce at a time, and stops at maxFetched bytes.
	fetchAtOnce = 16
	maxFetched  = 16 << 20
)

// View is a run's steps at one moment, for one call. It is not safe for concurrent use.
type View struct {
	// Position is that of the log's last entry, or zero.
	Position store.Position

	of       *Steps
	run      *cachedRun
	steps    []*step
	missing  gap
	tooLarge bool

	fetched     map[string]*expr.Content
	fetchedSize int
}

// Earlier names the call that a retry or a replay stands for. It is zero for any other call.
type Earlier struct {
	// Step is the id that its step has, if it has one.
	Step string
	// Ended is when it ended, on the store's clock. It may be zero, and counts only if it left no step.
	Ended store.Position
}

// For returns the variable steps of a call. If the call only gets the answer of an earlier one, those are the
// steps by which that one was allowed. A resend of a step in doubt sees all steps but that one.
// notRun has the ids of steps in doubt that are known not to have been carried out.
func (v *View) For(earlier Earlier, notRun []string) *expr.Steps {
	if v.tooLarge {
		return &expr.Steps{Unusable: tooLarge}
	}
	until := v.Position
	switch own := v.find(earlier.Step); {
	case own != nil && !own.InDoubt:
		until = cmp.Or(own.saw, own.doneAt-1)
	case earlier.Ended != 0:
		until = earlier.Ended
	}
	if v.fetched == nil {
		v.fetched = map[string]*expr.Content{}
	}
	return &expr.Steps{Missing: v.missing, Fetched: v.fetched, List: func(yield func(*expr.Step) bool) {
		for _, s := range v.steps {
			leftOut := s.undone || s.doneAt > until || s.ID == earlier.Step || s.InDoubt && slices.Contains(notRun, s.ID)
			if s.position > until || !leftOut && !yield(&s.Step) {
				return
			}
		}
	}}
}

func (v *View) find(id string) *step {
	if i := slices.IndexFunc(v.steps, func(s *step) bool { return s.ID == id }); i >= 0 {
		return v.steps[i]
	}
	return nil
}

// Has reports whether a tool has a step in the run, even one that is in doubt or undone.
func (v *View) Has(upstream, tool string) bool {
	return slices.ContainsFunc(v.steps, func(s *step) bool { return s.Tool == tool && s.Upstream == upstream })
}

// ActionKey returns where the store keeps the action of a step in doubt.
func (v *View) ActionKey(s *expr.Step) string { return v.find(s.ID).actionKey }

// Fetch gets the contents of some of the steps, the newest first, and reports whether it got any further.
// It makes one round trip at most.
func (v *View) Fetch(ctx context.Context, wanted []*expr.Step) (bool, error) {
	had := len(v.fetched)
	keys := v.takeCached(wanted)
	if len(v.fetched) > had || len(keys) == 0 || v.fetchedSize >= maxFetched {
		return len(v.fetched) > had, nil
	}
	stored, err := v.of.store.Get(ctx, keys...)
	if err != nil {
		return false, err
	}
	for i, key := range keys {
		var content *expr.Content // nil if it has expired
		if stored[i].Exists() {
			if content, err = keyring.UnsealValue[*expr.Content](v.of.keys, key, stored[i].Value); err != nil {
				return false, err
			}
			v.cache(key, content)
		}
		v.fetched[key], v.fetchedSize = content, v.fetchedSize+stepOverhead+sizeOf(content)
	}
	return true, nil
}

// takeCached takes the wanted contents that the gateway holds, and returns the keys of the next ones to fetch.
func (v *View) takeCached(wanted []*expr.Step) (keys []string) {
	v.run.mu.Lock()
	defer v.run.mu.Unlock()
	for _, s := range slices.Backward(wanted) {
		_, has := v.fetched[s.ContentKey]
		switch content := v.run.list.contents[s.ContentKey]; {
		case has:
		case content != nil:
			v.fetched[s.ContentKey] = content
		case len(keys) < fetchAtOnce && !slices.Contains(keys, s.ContentKey):
			keys = append(keys, s.ContentKey)
		}
	}
	return keys
}

// cache holds a content for the run's later calls, if there is room.
func (v *View) cache(key string, content *expr.Content) {
	r := v.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.list.contents[key] == nil && r.list.takeExtra(sizeOf(content)) {
		r.list.contents[key], content.Memoize = content, r.list.takeExtra(content.ParsedSize())
		v.of.cache.weigh(r)
	}
}
