package crash

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// slots limits how many trials run at once. Trials spend most of their time waiting for leases
// and locks to expire, so the limit of t.Parallel, one for each core, would be too low.
var slots = make(chan struct{}, 16)

// matrix runs each scenario once without a fault to find its points, and then once for each
// point, with the gateway halted there.
type matrix struct {
	rows            sync.WaitGroup
	points, unknown atomic.Int32
}

func (m *matrix) add(t *testing.T, name string, tr trial) {
	m.rows.Go(func() {
		t.Run(name, func(t *testing.T) {
			points := dryRun(t, tr)
			var trials sync.WaitGroup
			for _, point := range points {
				halted := tr
				halted.at = point
				trials.Go(func() {
					runInSlot(t, point, func(t *testing.T) {
						m.points.Add(1)
						m.unknown.Add(int32(len(halted.runClean(t).unknown)))
					})
				})
			}
			trials.Wait()
		})
	})
}

func (m *matrix) wait(t *testing.T) {
	m.rows.Wait()
	t.Logf("%d points, of which %d left an unknown action for an operator", m.points.Load(), m.unknown.Load())
}

func runInSlot(t *testing.T, name string, test func(*testing.T)) {
	slots <- struct{}{}
	defer func() { <-slots }()
	t.Run(name, test)
}

// dryRun runs a trial without a fault, and returns the points that it passed. It is not a
// subtest, so it still runs when -run selects a single point.
func dryRun(t *testing.T, tr trial) []string {
	slots <- struct{}{}
	defer func() { <-slots }()
	s := tr.runClean(t)
	s.gateway.Stop(os.Kill)
	points := s.director.points()
	if send := slices.Index(points, "before send#1"); send < 2 || len(points) < send+4 || len(s.unknown) > 0 {
		t.Fatalf("want a dry run that ends well, with writes on both sides of its send; got the points %q", points)
	}
	return points
}

// runClean runs a trial and fails the test for each violation.
func (tr trial) runClean(t *testing.T) *simulation {
	s := tr.run(t)
	for _, v := range s.violations {
		t.Errorf("%s: %s", v.rule, v.detail)
	}
	if t.Failed() {
		t.Logf("the ledger: %v\nthe answers: %+v", s.ledger(), s.answers)
	}
	return s
}

// durableRuns are the scenarios whose agent does not stay for its answer. They are long, so they are run only
// over HTTP. The storm has them over MCP too.
var durableRuns = []scenario{resumedWrite, rewordedWrite, queuedWrite, sentApproval}

// TestCrashMatrix kills the gateway at each point, starts it again and retries.
func TestCrashMatrix(t *testing.T) {
	var m matrix
	for store, redis := range map[string]*databases{"embedded": nil, "redis": startRedis(t)} {
		for _, p := range []protocol{overHTTP, overMCP} {
			for _, sc := range []scenario{plainWrite, approvedWrite, lockedWrite, budgetedWrite, undoneWrite} {
				m.add(t, sc.name+"/"+p.name+"/"+store, trial{scenario: sc, protocol: p, redis: redis})
			}
		}
		for _, sc := range durableRuns {
			m.add(t, sc.name+"/http/"+store, trial{scenario: sc, protocol: overHTTP, redis: redis})
		}
		m.add(t, refusedWrite.name+"/"+store, trial{scenario: refusedWrite, protocol: overHTTP, redis: redis})
	}
	m.wait(t)
}

// TestPauseMatrix freezes the gateway at each point. The agent retries on a second gateway
// until it has an answer, and then the first gateway is resumed.
func TestPauseMatrix(t *testing.T) {
	var m matrix
	redis := startRedis(t)
	for _, sc := range append([]scenario{plainWrite, budgetedWrite}, durableRuns...) {
		m.add(t, sc.name, trial{scenario: sc, protocol: overHTTP, redis: redis, pause: true})
	}
	m.wait(t)
}

// TestMutantsAreCaught shows that the checks can fail. Each mutant is a gateway with one
// safeguard removed, and the checks must report the violation that follows.
func TestMutantsAreCaught(t *testing.T) {
	redis := startRedis(t)
	for _, mutant := range []struct {
		name  string
		trial trial
		want  rule
	}{
		// The gateway claims an action without checking whether it is already claimed.
		{"no-claim-check", trial{scenario: plainWrite, at: "after send#1"}, secondEffect},
		// A gateway that has lost its claim overwrites the new owner's, and then sends.
		{"no-fence", trial{scenario: budgetedWrite, at: "before limit#1", pause: true}, secondEffect},
		// The gateway stores nothing before it sends.
		{"no-intent", trial{scenario: plainWrite, at: "after send#1"}, notAudited},
		// The gateway does not see the earlier writes of a run.
		{"no-order", trial{scenario: queuedWrite, at: "after delivery#1"}, overtaken},
		// The gateway says that it will send a call, and does not store it.
		{"no-stored-call", trial{scenario: sentApproval, at: "after close#1"}, lost},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			t.Parallel()
			tr := mutant.trial
			tr.protocol, tr.redis = overHTTP, redis
			tr.runClean(t)

			tr.mutant = mutant.name
			violations := tr.run(t).violations
			if !slices.ContainsFunc(violations, func(v violation) bool { return v.rule == mutant.want }) {
				t.Fatalf("want %s; the checks found %v", mutant.want, violations)
			}
			t.Logf("caught, with %d violations in all", len(violations))
		})
	}
}
