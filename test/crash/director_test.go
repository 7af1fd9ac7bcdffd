package crash

import (
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"

	"github.com/toolgw/toolgw/test/rig"
)

// director is an HTTP handler that decides where a gateway is halted. The gateway reports to
// it at every point, that is, before and after each commit to the store and each send to the
// tool.
//
// A point has a name like "after action#2": after the second commit of an action record. Each
// kind of commit is numbered separately, so an extra commit of one kind does not rename the
// points of the others.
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

// follow starts counting the points that g reaches. follow(nil) stops counting.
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

// isPast reports whether a kind of point has been reached n times, or points no longer count.
func (d *director) isPast(kind string, n int) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.gateway == nil || d.counts[kind] >= n
}

func (d *director) handle(w http.ResponseWriter, _ *http.Request, entry rig.Request) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.gateway == nil {
		return
	}
	d.counts[entry.Body]++
	point := fmt.Sprintf("%s#%d", entry.Body, d.counts[entry.Body])
	d.reached = append(d.reached, point)
	if point != d.at {
		return
	}
	if d.pause {
		d.gateway.Signal(syscall.SIGSTOP)
	} else {
		w.WriteHeader(http.StatusGone) // On this status the gateway kills itself.
	}
	d.gateway = nil
	d.halted <- struct{}{}
}
