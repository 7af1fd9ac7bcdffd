package expr

import (
	"errors"
	"iter"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// maxDoubts is how many steps in doubt a condition is tried with, one by one.
const maxDoubts = 8

// StepsError says why the steps of a run cannot decide a condition. Its text holds nothing of any step's
// arguments or result, and completes "It cannot be decided, because".
type StepsError string

// NoRun is why a call in no run has no steps. An empty list would let it pass every "not yet" condition.
const NoRun StepsError = "it reads steps, and the call is in no run"

func (e StepsError) Error() string { return string(e) }

// Steps is the variable steps of one call. Evaluating asks no store. A condition that needs something
// which is not here fails, and notes it in Wanted, so that the caller can fetch it and evaluate again.
// It is not safe for concurrent use.
type Steps struct {
	// List yields the steps, oldest first. It is nil until they have been read.
	List iter.Seq[*Step]
	// Missing is set if the run may have more steps than List. A condition then has a value only if
	// no further step could change it.
	Missing StepsError
	// Unusable is set if the steps cannot be read at all.
	Unusable StepsError
	// Fetched has the contents of steps that are stored apart, by their ContentKey. It has nil for one that is gone.
	Fetched map[string]*Content

	Wanted Wanted
	// Used is set once a condition has read the steps.
	Used bool
	// lacked is what the running evaluation has not found. It matters only if that evaluation fails.
	lacked Wanted
}

// Wanted is what conditions lacked.
type Wanted struct {
	List bool
	// Contents are steps whose content is stored apart.
	Contents []*Step
	// Outcomes are steps in doubt on which a condition depends.
	Outcomes []*Step
}

// SetSteps gives conditions the steps of the call's run. Without it they are not known yet.
func (v *Variables) SetSteps(steps *Steps) { v.steps = steps }

// stepsValue returns the variable steps for the condition that is being evaluated.
func (v *Variables) stepsValue() ref.Val {
	if v.steps == nil {
		return types.WrapErr(errNotYet)
	}
	return v.stepList()
}

// decide is Condition.some for a condition that reads steps. A write whose outcome is not known may be a
// step or not, so the condition has a value only if it is the same either way.
func (s *Steps) decide(c *Condition, v *Variables, want bool) (bool, error) {
	s.lacked = Wanted{}
	var doubts []*Step
	with := func(assumed ...*Step) (bool, error) {
		v.stepList = sync.OnceValue(func() (list ref.Val) {
			list, doubts = s.value(c.steps, assumed)
			return list
		})
		return c.inSomeSpelling(v, want)
	}
	found, err := with()
	for _, assumed := range assumptions(doubts) {
		if err != nil {
			break
		}
		if other, failure := with(assumed...); failure != nil || other != found {
			s.lacked.Outcomes = doubts
			err = StepsError("it depends on a call of the run that may or may not have been carried out: " + assumed[0].ID)
		}
	}
	if err != nil {
		w := &s.Wanted
		w.List, w.Contents, w.Outcomes = w.List || s.lacked.List, append(w.Contents, s.lacked.Contents...), append(w.Outcomes, s.lacked.Outcomes...)
		return false, err
	}
	return found, nil
}

// assumptions returns the sets of steps in doubt that a condition is tried with: each alone, and all.
func assumptions(doubts []*Step) [][]*Step {
	sets := slices.Collect(slices.Chunk(doubts[:min(len(doubts), maxDoubts)], 1))
	if len(doubts) > 1 {
		sets = append(sets, doubts)
	}
	return sets
}

// value returns the steps that can matter to an expression, with only the assumed ones of those in doubt.
// It also returns all of those in doubt.
func (s *Steps) value(use StepUse, assumed []*Step) (_ ref.Val, doubts []*Step) {
	switch {
	case s.Unusable != "":
		return types.WrapErr(s.Unusable), nil
	case s.List == nil:
		s.lacked.List = true
		return types.WrapErr(errNotYet), nil
	}
	s.Used = true
	if s.Missing != "" && use.counts {
		return types.WrapErr(s.Missing), nil
	}
	var list []ref.Val
	for step := range s.List {
		if !use.Covers(step.Tool) {
			continue
		}
		if step.InDoubt {
			doubts = append(doubts, step)
			if len(assumed) == 0 || assumed[0] != step { // assumed is in the order of List
				continue
			}
			assumed = assumed[1:]
		}
		list = append(list, stepValue{step, s})
	}
	// A step of which nothing can be read stands for those that are missing. CEL passes over its
	// errors only where another step decides, as a match does for exists.
	if s.Missing != "" {
		list = append(list, stepValue{nil, s})
	}
	return types.NewRefValList(types.DefaultTypeAdapter, list), doubts
}

// content returns a step's content, which is nil if it was not kept. It fails if that has yet to be fetched.
func (s *Steps) content(step *Step) (*Content, error) {
	if step.ContentKey == "" {
		return step.Content, nil
	}
	content, fetched := s.Fetched[step.ContentKey]
	if fetched {
		return content, nil
	}
	if last := len(s.lacked.Contents) - 1; last < 0 || s.lacked.Contents[last] != step {
		s.lacked.Contents = append(s.lacked.Contents, step)
	}
	return nil, StepsError("the arguments and results that it reads are too large together")
}

// withoutValues returns an error of an expression that reads steps as an agent may see it. CEL's own
// texts quote values, and those may come from another agent's call.
func (e *Expression) withoutValues(err error) error {
	if own, ok := errors.AsType[StepsError](err); ok {
		return own
	}
	if key, ok := strings.CutPrefix(err.Error(), noSuchKey); ok && slices.Contains(e.steps.names, key) {
		return errors.New(noSuchKey + key)
	}
	return errors.New("a value of this call, or of an earlier step, is not what it expects")
}
