package crash

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"

	"github.com/toolgw/toolgw/test/rig"
)

// director hears of each point that a gateway reaches, and halts it at one of them.
// A point is named like "after action#2". Since each kind of write is counted by
// itself, one more write of another kind moves no point.
type director struct {
	at    string
	pause bool
	// halted gets a value when the gateway is told to die, or has been paused.
	halted chan struct{}

	mu      sync.Mutex
	gateway *rig.Gateway // nil while points do not count
	counts  map[string]int
	reached []string
}

// follow begins to count the points of a gateway, or with nil ends that.
func (d *director) follow(g *rig.Gateway) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gateway = g
}

func (d *director) points() []string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.reached)
}

func (d *director) hear(w http.ResponseWriter, _ *http.Request, entry rig.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gateway == nil {
		return
	}
	d.counts[entry.Body]++
	point := fmt.Sprintf("%s#%d", entry.Body, d.counts[entry.Body])
	if d.reached = append(d.reached, point); point != d.at {
		return
	}
	if d.pause {
		d.gateway.Signal(syscall.SIGSTOP)
	} else {
		w.WriteHeader(http.StatusGone)
	}
	d.gateway = nil
	d.halted <- struct{}{}
}
