package stdio

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

const (
	// roomTime is how long a caller waits for one of its own processes to make room.
	roomTime = 30 * time.Second
	// quietTime is how long a session must have been silent to lose its process. One that
	// has just been opened, or has just had its list, is about to make a call.
	quietTime = time.Second
)

// ErrBusy means that there is no room for a caller's process. It says nothing about
// the command's health.
var ErrBusy = errors.New("all the processes that processes.max allows are busy")

// makeRoom stops an idle process so that one can start for an owner, and returns the pause after
// which to try again. If no process can be stopped, an owner who has some waits for its own calls
// to end, for at most left. An owner who has none is refused at once. The lock is held.
func (s *supervisor) makeRoom(owner string, left time.Duration) (*pause, error) {
	held := map[string]int{}
	var idle []*process
	for _, p := range s.processes {
		if p.stopping() {
			return &pause{s.changed, roomTime}, nil
		}
		held[p.key.owner]++
		if !p.busy() {
			idle = append(idle, p)
		}
	}
	// Another owner loses a session's state only if it has more processes than this one.
	idle = slices.DeleteFunc(idle, func(p *process) bool {
		return p.evictionCost() == lossOfState && p.key.owner != owner && held[p.key.owner] <= held[owner]
	})
	if len(idle) == 0 && (held[owner] == 0 || left <= 0) {
		return nil, ErrBusy
	}
	if len(idle) == 0 {
		return &pause{s.changed, left}, ErrBusy
	}
	p := slices.MinFunc(idle, func(a, b *process) int {
		return cmp.Or(cmp.Compare(a.evictionCost(), b.evictionCost()), cmp.Compare(held[b.key.owner], held[a.key.owner]),
			falseFirst(a.hasClient(), b.hasClient()), a.lastUsed.Compare(b.lastUsed))
	})
	if wait := quietTime - time.Since(p.lastUsed); wait > 0 && p.evictionCost() != noLoss && left > 0 {
		return &pause{s.changed, wait}, ErrBusy
	}
	p.evict()
	return &pause{s.changed, roomTime}, nil
}

// evictionCost is what a client loses if its idle process is stopped.
type evictionCost int

const (
	noLoss      evictionCost = iota
	lossOfTime               // the time to start a new process
	lossOfState              // its session
)

func (p *process) evictionCost() evictionCost {
	switch {
	case p.spare:
		return noLoss
	case p.key.stateless, !p.calls.mayHoldState:
		return lossOfTime
	default:
		return lossOfState
	}
}

// falseFirst compares two booleans for sorting.
func falseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	default:
		return 1
	}
}
