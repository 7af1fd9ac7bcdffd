package crash

import (
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
)

// seats bounds the takes that run at once. They mostly wait, for leases and locks, so
// t.Parallel, which allows one for each core, would be too few.
var seats = make(chan struct{}, 16)

// matrix plays scenes at every point that a dry run finds in them.
type matrix struct {
	rows            sync.WaitGroup
	points, unknown atomic.Int32
}

func (m *matrix) add(t *testing.T, name string, k take) {
	m.rows.Go(func() {
		t.Run(name, func(t *testing.T) {
			points := dryRun(t, k)
			var takes sync.WaitGroup
			for _, point := range points {
				halted := k
				halted.at = point
				takes.Go(func() {
					seated(t, point, func(t *testing.T) {
						m.points.Add(1)
						m.unknown.Add(int32(len(halted.playClean(t).unknown)))
					})
				})
			}
			takes.Wait()
		})
	})
}

func (m *matrix) wait(t *testing.T) {
	m.rows.Wait()
	t.Logf("%d points, of which %d left an unknown action for an operator", m.points.Load(), m.unknown.Load())
}

func seated(t *testing.T, name string, test func(*testing.T)) {
	seats <- struct{}{}
	defer func() { <-seats }()
	t.Run(name, test)
}

// dryRun is no subtest, so that -run can select one point.
func dryRun(t *testing.T, k take) []string {
	seats <- struct{}{}
	defer func() { <-seats }()
	s := k.playClean(t)
	s.gateway.Stop(os.Kill)
	points := s.director.points()
	if send := slices.Index(points, "before send#1"); send < 2 || len(points) < send+4 || len(s.unknown) > 0 {
		t.Fatalf("want a dry run that ends well, with writes on both sides of its send; got the points %q", points)
	}
	return points
}

func (k take) playClean(t *testing.T) *stage {
	s := k.play(t)
	for _, f := range s.faults {
		t.Errorf("%s: %s", f.harm, f.detail)
	}
	if t.Failed() {
		t.Logf("the ledger: %v\nthe answers: %+v", s.ledger(), s.told)
	}
	return s
}

// TestCrashMatrix kills the gateway at each point, starts it again and retries.
func TestCrashMatrix(t *testing.T) {
	var m matrix
	for store, redis := range map[string]*databases{"embedded": nil, "redis": startRedis(t)} {
		for _, p := range []protocol{overHTTP, overMCP} {
			for _, sc := range []scene{plainWrite, approvedWrite, lockedWrite, budgetedWrite, undoneWrite} {
				m.add(t, sc.name+"/"+p.name+"/"+store, take{scene: sc, protocol: p, redis: redis})
			}
		}
	}
	m.wait(t)
}

// TestPauseMatrix freezes the gateway at each point, has the agent retry on another
// for as long as that takes, and then lets the first one go on.
func TestPauseMatrix(t *testing.T) {
	var m matrix
	redis := startRedis(t)
	for _, sc := range []scene{plainWrite, budgetedWrite} {
		m.add(t, sc.name, take{scene: sc, protocol: overHTTP, redis: redis, pause: true})
	}
	m.wait(t)
}

// TestMutantsAreCaught takes one safeguard at a time out of the gateway, to show that
// the matrices' checks can fail.
func TestMutantsAreCaught(t *testing.T) {
	redis := startRedis(t)
	for _, mutant := range []struct {
		name string
		take take
		want harm
	}{
		// A claim is written without a look at what is there.
		{"no-claim-check", take{scene: plainWrite, at: "after send#1"}, secondEffect},
		// A gateway that has lost its claim writes over its successor's, and so sends.
		{"no-fence", take{scene: budgetedWrite, at: "before limit#1", pause: true}, secondEffect},
		// Nothing durable comes before the send.
		{"no-intent", take{scene: plainWrite, at: "after send#1"}, offTheRecord},
	} {
		t.Run(mutant.name, func(t *testing.T) {
			t.Parallel()
			k := mutant.take
			k.protocol, k.redis = overHTTP, redis
			k.playClean(t)

			k.mutant = mutant.name
			faults := k.play(t).faults
			if !slices.ContainsFunc(faults, func(f fault) bool { return f.harm == mutant.want }) {
				t.Fatalf("want %s; the checks found %v", mutant.want, faults)
			}
			t.Logf("caught, with %d faults in all", len(faults))
		})
	}
}
