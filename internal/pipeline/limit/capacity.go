package limit

import (
	"maps"
	"sync"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
)

// Resource is something of which a gateway holds only so much at once.
type Resource int

// The resources. Each has a bound of its own, so that none can crowd out another.
const (
	Calls Resource = iota
	// Streams are open streams that only wait for a server's notifications.
	Streams
	// Control is a protocol's control messages, such as MCP pings and replies. They do not count
	// as calls, because a running call may be waiting for one.
	Control
	// Bodies are the bytes of large requests.
	Bodies
	// Spooled are the bytes of uploads on disk.
	Spooled
	// Answers are the bytes of large answers that agents have yet to read.
	Answers
	resources
)

func (r Resource) bound(limits *config.Requests) (most int64, key string) {
	switch r {
	case Calls:
		return limits.MaxCalls, "requests.max_calls"
	case Streams:
		return (limits.MaxConnections + 1) / 2, "requests.max_connections"
	case Control:
		return (limits.MaxConnections + 3) / 4, "requests.max_connections"
	case Spooled:
		return limits.MaxSpooled, "requests.max_spooled"
	default:
		return limits.MaxBuffered, "requests.max_buffered"
	}
}

type gauges [resources]atomic.Int64

// Capacity counts what one gateway holds, in all and for each upstream. It outlives
// a config, as calls do. The zero value is ready for use.
type Capacity struct {
	all gauges

	adding     sync.Mutex
	byUpstream atomic.Pointer[map[string]*gauges] // copied to add a name
}

// Share is an upstream's part of a Capacity, under one config.
type Share struct {
	all, own *gauges
	config   *config.Config
}

// Share returns the part of one of the config's upstreams.
func (c *Capacity) Share(cfg *config.Config, u *config.Upstream) Share {
	own := c.find(u.Name)
	if own == nil {
		own = c.add(u.Name)
	}
	return Share{all: &c.all, own: own, config: cfg}
}

func (c *Capacity) find(name string) *gauges {
	if known := c.byUpstream.Load(); known != nil {
		return (*known)[name]
	}
	return nil
}

func (c *Capacity) add(name string) *gauges {
	c.adding.Lock()
	defer c.adding.Unlock()
	next := map[string]*gauges{name: {}}
	if known := c.byUpstream.Load(); known != nil {
		maps.Copy(next, *known) // if another goroutine has added the name meanwhile, its gauges win
	}
	c.byUpstream.Store(&next)
	return next[name]
}

// Take takes n more of a resource for a request that already holds has, unless the other requests
// leave no room. The last request to be let in may pass the bound, so that none is too large ever
// to fit. With a zero n it only checks for room.
//
// If there are several upstreams, one gets more only while it holds less than is still free. An
// upstream that hangs therefore ends up with half, and two with at most three quarters.
func (s Share) Take(r Resource, n, has int64) *call.Problem {
	most, key := r.bound(&s.config.Requests)
	for {
		all := s.all[r].Load()
		if free := most - (all - has); free <= 0 || len(s.config.Upstreams) > 1 && s.own[r].Load()-has >= free {
			p := call.Refuse(call.Unavailable, "This call was not sent, because the gateway is too busy to look at it. "+
				"That says nothing of any earlier try. Wait a moment and send the same call again.")
			p.Rule = key
			return p
		}
		if n == 0 {
			return nil
		}
		if s.all[r].CompareAndSwap(all, all+n) {
			s.own[r].Add(n)
			return nil
		}
	}
}

// Add counts something that cannot be refused. A negative n gives it back.
func (s Share) Add(r Resource, n int64) {
	if n != 0 {
		s.own[r].Add(n)
		s.all[r].Add(n)
	}
}

// Place is one call's room in a gateway. The zero value holds nothing.
type Place struct {
	share    Share
	resource Resource
	held     int64
}

// Enter takes a place, or refuses at once. Calls are also refused while too many
// answers wait to be read, since each would add one.
func (s Share) Enter(r Resource) (Place, *call.Problem) {
	if r == Calls {
		if problem := s.Take(Answers, 0, 0); problem != nil {
			return Place{}, problem
		}
	}
	if problem := s.Take(r, 1, 0); problem != nil {
		return Place{}, problem
	}
	return Place{share: s, resource: r, held: 1}, nil
}

// Leave gives the place back.
func (p *Place) Leave() {
	p.share.Add(p.resource, -p.held)
	p.held = 0
}
