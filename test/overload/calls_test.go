package overload

import (
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

func TestTenTimesTheCallsAreRefusedWhileTheToolIsHeld(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		const places, callers = 16, 160
		held, release := rig.Held(t)
		tool := rig.NewTool(t, held)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL, Top: "requests: {max_calls: 16}"})

		replies := postAll(g, callers, "/orders", order)
		wantBusy(t, replies, callers-places)
		tool.AwaitRequests(places)
		release()
		wantCreated(t, replies, places)
		tool.WantEffects(places)
		audited := strings.Count(g.Run("audit", "export"), `"requests.max_calls"`)
		rig.Equal(t, "refusals in the audit log", audited, callers-places)

		for i := range callers { // A refused call leaves nothing that would block its retry.
			rig.Equal(t, "a retry's status", g.Call(http.MethodPost, "/orders", order(i)).Status, http.StatusCreated)
		}
		tool.WantEffects(callers)
	})
}

func TestAThousandCallsFitByDefault(t *testing.T) {
	const callers = 1000
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	// With a second upstream configured, this one gets its smallest share of max_calls.
	g := rig.Start(t, rig.Config{Top: longLease + fmt.Sprintf("upstreams: {api: {url: %q}, other: {url: %[1]q}}", tool.URL)})
	replies := postAll(g, callers, "/orders", order)
	tool.AwaitRequests(callers)
	release()
	wantCreated(t, replies, callers)
	tool.WantEffects(callers)
}

func TestHungToolsLeaveRoomForAHealthyOne(t *testing.T) {
	t.Parallel()
	held, release := rig.Held(t)
	first, second, healthy := rig.NewTool(t, held), rig.NewTool(t, held), rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{Top: longLease + fmt.Sprintf(`requests: {max_calls: 16}
upstreams: {first: {url: %q, path: /api/first}, second: {url: %q, path: /api/second}, api: {url: %q}}`, first.URL, second.URL, healthy.URL)})

	atFirst := postAll(g, 80, "/first/orders", order)
	wantBusy(t, atFirst, 72)
	atSecond := postAll(g, 80, "/second/orders", order)
	wantBusy(t, atSecond, 76)
	for i := range 10 {
		wantCreated(t, postAll(g, 2, "/orders", func(j int) string { return order(2*i + j) }), 2)
	}
	healthy.WantEffects(20)

	release()
	wantCreated(t, atFirst, 8)
	wantCreated(t, atSecond, 4)
	first.WantEffects(8)
	second.WantEffects(4)
}

// It counts the whole process's goroutines, so it is not parallel.
func TestGoroutinesComeBackDown(t *testing.T) {
	const places, callers = 50, 500
	tool := rig.NewTool(t, nil)
	g, _ := startInProcess(t, rig.Config{URL: tool.URL, Top: longLease + "requests: {max_calls: 50}"})
	g.Call(http.MethodPost, "/warm", order(0)).WantFresh(http.StatusCreated)
	before := runtime.NumGoroutine()

	held, release := rig.Held(t)
	tool.Answer(held)
	var hangUps []func()
	for i := range places {
		_, hangUp := g.Begin(http.MethodPost, "/left", order(i))
		hangUps = append(hangUps, hangUp)
	}
	tool.AwaitRequests(1 + places)
	for _, hangUp := range hangUps { // A write continues after its agent leaves, and keeps its place.
		hangUp()
	}
	wantBusy(t, postAll(g, callers, "/orders", order), callers)
	release()
	rig.Until(t, "the goroutines are back down", func() bool { return runtime.NumGoroutine() <= before+5 })
	tool.WantEffects(1 + places)

	held, release = rig.Held(t) // Every place is free again too.
	tool.Answer(held)
	replies := postAll(g, places, "/orders", order)
	tool.AwaitRequests(1 + 2*places)
	release()
	wantCreated(t, replies, places)
}

// A write on a connection that the tool is just closing would have an unknown outcome.
func TestAShortKeepAliveMakesNoUnknowns(t *testing.T) {
	t.Parallel()
	const callers, rounds, keepAlive = 48, 4, 2 * time.Second
	tool := rig.NewUnstartedTool(t, nil)
	tool.Config.IdleTimeout = keepAlive
	tool.Start()
	// Each caller has its own upstream, and so a connection that no other caller keeps from
	// going idle.
	var upstreams []string
	for i := range callers {
		upstreams = append(upstreams, fmt.Sprintf("u%d: {url: %q, path: /api/%[1]d, retries: 0}", i, tool.URL))
	}
	g := rig.Start(t, rig.Config{Top: longLease + "upstreams: {" + strings.Join(upstreams, ", ") + "}"})

	replies := make(chan rig.Reply, callers*rounds)
	var wg sync.WaitGroup
	for i := range callers {
		wg.Go(func() {
			// The gaps are spread around the keep-alive time. Most are slightly shorter,
			// because a call takes some time to reach the tool.
			gap := keepAlive - time.Duration(i-8)*250*time.Microsecond
			time.Sleep(time.Duration(i) * 10 * time.Millisecond)
			for round := range rounds {
				if round > 0 {
					time.Sleep(gap)
				}
				replies <- g.Call(http.MethodPost, fmt.Sprintf("/%d/orders", i), order(round))
			}
		})
	}
	wg.Wait()
	wantCreated(t, replies, callers*rounds)
	tool.WantEffects(callers * rounds)
	rig.Equal(t, "the unknown actions", g.Run("calls", "list", "--outcome", "unknown", "--json"), "")
}
