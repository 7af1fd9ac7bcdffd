package storm

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/test/rig"
)

// style says what an action's calls have in common, and so how the gateway can know its retries.
type style string

// With these styles all calls are identical, so they are one action however the config is edited.
const (
	noKey     style = "no key"
	chosenKey style = "chosen key"
)

// With these styles each call differs. They are one action only under a config that stays the same.
const (
	// madeUpKey has a new key in each call, as Stripe's SDKs do, or on MCP among the arguments.
	madeUpKey style = "made-up key"
	// refreshed has one random key, and a new forwarded credential in each call.
	refreshed style = "refreshed credential"
	// relaunched and reworded make each call in a new launch. The first has a new random key each time, and the
	// second takes turns between two notes.
	relaunched style = "new launch and key"
	reworded   style = "new launch and wording"
)

// action is one write that an agent intends.
type action struct {
	name, agent, token string
	upstream           upstream
	tool               string
	style              style
	// run is empty for most actions. after names the action that comes before this one in its run.
	run, after string
	// object is what the action locks, and amount is what it costs.
	object string
	amount int
	// forwards is set if the calls have a credential and a header of their own for the upstream.
	forwards bool
	calls    atomic.Int32

	// Only the goroutine that performs the action changes these.
	random      *rand.Rand
	lastOutcome call.Outcome
	// keyOf names the call whose made-up key the retries use. While it is empty, each makes up its own.
	keyOf string
	// lastLaunch is the launch that got lastOutcome. While oldLaunch is set, the calls are that launch's.
	lastLaunch, oldLaunch string
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// newAction returns the next action. If agent is not empty, it is that agent's, and is a plain
// write. Everything but the agent follows from the seed and the action's number. The changes are made before others see it.
func (s *storm) newAction(agent string, changes ...func(*action)) *action {
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.actions) + 1
	r, name := rand.New(rand.NewPCG(s.seed, uint64(n))), fmt.Sprintf("a%d", n)
	a := &action{
		name: name, object: name, amount: 1, random: r, agent: cmp.Or(agent, oneOf(r, s.agents[:]...)), tool: pay,
		upstream: oneOf(r, editedHTTP, editedHTTP, editedMCP), style: oneOf(r, noKey, chosenKey), forwards: r.IntN(2) == 0,
	}
	switch share := r.IntN(16); {
	case agent != "":
	case share == 0:
		a.upstream, a.tool = unreachable, oneOf(r, refund, move, transfer)
		s.doomed++
	case share <= 2:
		a.upstream, a.tool, a.style = oneOf(r, steadyHTTP, steadyMCP), oneOf(r, pay, pay, refund), oneOf(r, madeUpKey, refreshed)
	case share <= 5:
		a.tool = oneOf(r, refund, refund, move, transfer)
	case share == 6:
		a.upstream, a.style, a.run = oneOf(r, steadyHTTP, steadyMCP), oneOf(r, relaunched, reworded), name
		a.tool = oneOf(r, pay, pay, refund)
	case share == 7:
		a.upstream, a.tool, a.run = oneOf(r, steadyHTTP, steadyMCP), oneOf(r, notify, payout), name
		a.agent, a.forwards = leavingAgent, false // The gateway stores no call that has a credential.
	}
	for _, change := range changes {
		change(a)
	}
	a.token = rig.Token(a.agent)
	s.actions = append(s.actions, a)
	return a
}

// latest returns up to n of the newest actions that match. Some of them are still running.
func (s *storm) latest(n int, match func(*action) bool) (found []*action) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := len(s.actions) - 1; i >= 0 && len(found) < n; i-- {
		if match(s.actions[i]) {
			found = append(found, s.actions[i])
		}
	}
	return found
}

func (a *action) kind() string {
	return fmt.Sprintf("%s, %s, forwards=%t", a.tool, a.style, a.forwards)
}

// needs returns what a call of the action takes before it is sent.
func (a *action) needs() []hold {
	charged, locked := hold{charge, a.upstream.name + "/" + a.tool + "/" + a.agent}, hold{lock, a.name}
	switch a.tool {
	case refund:
		return []hold{charged}
	case move:
		return []hold{locked}
	case transfer:
		return []hold{charged, locked, {approval, a.name}}
	case payout:
		return []hold{{approval, a.name}}
	default:
		return nil
	}
}

// key returns the idempotency key of one of the action's calls, or "".
func (a *action) key(callName string) string {
	switch a.style {
	case chosenKey:
		return a.name
	case madeUpKey:
		return "stripe-node-retry-" + uuidOf(cmp.Or(a.keyOf, callName))
	case relaunched:
		return uuidOf(callName)
	case refreshed:
		return uuidOf(a.name)
	default:
		return ""
	}
}

func (a *action) hasLaunches() bool { return a.style == relaunched || a.style == reworded }

// launch returns the launch of the action's nth call, or "".
func (a *action) launch(n int32) string {
	if !a.hasLaunches() {
		return ""
	}
	return cmp.Or(a.oldLaunch, fmt.Sprint("launch-", n))
}

// note returns the words of the action's nth call.
func (a *action) note(n int32) string {
	if a.style == reworded && n%2 == 0 {
		return "thank you"
	}
	return "thanks"
}

// uuidOf returns what looks like a random UUID.
func uuidOf(name string) string {
	h := fmt.Sprintf("%x", sha256.Sum256([]byte(name)))
	return h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-a" + h[15:18] + "-" + h[18:30]
}
