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
	// restTime is how long a session must have been silent to lose its process. One that
	// has just been opened, or has just had its list, is about to make a call.
	restTime = time.Second
)

// ErrBusy means that there is no room for a caller's process. It says nothing about
// the command's health.
var ErrBusy = errors.New("all the processes that processes.max allows are busy")

// makeRoom stops a process so that an owner's can start, or says what to wait for. An owner
// waits for its own calls to end, but is refused at once if others' calls take all the room.
// left is how much longer it may wait. The lock is held.
func (s *Server) makeRoom(owner string, left time.Duration) (*pause, error) {
	held := map[string]int{}
	var idle []*process
	for _, p := range s.processes {
		if p.stopping() {
			return &pause{s.changed, roomTime}, nil
		}
		if held[p.seat.owner]++; !p.busy() {
			idle = append(idle, p)
		}
	}
	// A caller's many sessions never end the state of one who has fewer.
	idle = slices.DeleteFunc(idle, func(p *process) bool {
		return p.loss() == lossOfState && p.seat.owner != owner && held[p.seat.owner] <= held[owner]
	})
	if len(idle) == 0 && (held[owner] == 0 || left <= 0) {
		return nil, ErrBusy
	}
	if len(idle) == 0 {
		return &pause{s.changed, left}, ErrBusy
	}
	p := slices.MinFunc(idle, func(a, b *process) int {
		return cmp.Or(cmp.Compare(a.loss(), b.loss()), cmp.Compare(held[b.seat.owner], held[a.seat.owner]),
			falseFirst(a.attended(), b.attended()), a.used.Compare(b.used))
	})
	if rest := restTime - time.Since(p.used); rest > 0 && p.loss() != noLoss && left > 0 {
		return &pause{s.changed, rest}, ErrBusy
	}
	p.dismiss()
	return &pause{s.changed, roomTime}, nil
}

// loss is what stopping an idle process costs its client.
type loss int

const (
	noLoss loss = iota
	lossOfTime
	lossOfState
)

func (p *process) loss() loss {
	switch {
	case p.spare:
		return noLoss
	case p.seat.stateless, !p.stateful:
		return lossOfTime
	default:
		return lossOfState
	}
}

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
