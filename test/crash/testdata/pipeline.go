package pipeline

import (
	"context"
	"net/http"
	"os"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
)

var crashDirector, crashMutant = os.Getenv("CRASH_DIRECTOR"), os.Getenv("CRASH_MUTANT")

// crashPoint tells the test where the process is, and kills the process if the test says so.
func crashPoint(name string) {
	if crashDirector == "" {
		return
	}
	response, err := http.Post(crashDirector, "text/plain", strings.NewReader(name))
	if err != nil {
		panic(err)
	}
	if _ = response.Body.Close(); response.StatusCode == http.StatusGone {
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	}
}

func (t *trace) sendBetweenPoints(ctx context.Context, target Sender, attempt Attempt, number int) call.Result {
	crashPoint("before send")
	defer crashPoint("after send")
	return t.send(ctx, target, attempt, number)
}

// FaultyStore has a point on each side of every commit, and holds the mutants.
type FaultyStore struct{ store.Store }

// Range hides the deliveries from the gateway's poll while the test holds them, and the earlier writes of a run from
// the mutant that keeps no order.
func (s FaultyStore) Range(ctx context.Context, index string, page store.Page) ([]store.Member, error) {
	if crashMutant == "no-order" && strings.HasPrefix(index, "delivery/run/") {
		return nil, nil
	}
	if index == "delivery/deadlines" {
		if _, err := os.Stat(os.Getenv("CRASH_HOLD")); err == nil {
			return nil, nil
		}
	}
	return s.Store.Range(ctx, index, page)
}

// crashBackground finds, in a stack, the work that a clock starts and no call waits for.
var crashBackground = regexp.MustCompile(`\.(renew\w*|maintain)\(|delivery\.\(\*lease\)|/internal/ops/traffic\.|audit\.\(\*indexer\)`)

func (s FaultyStore) Commit(ctx context.Context, batch store.Batch) ([]store.Result, error) {
	// The job that expires a run's answers is started by a clock too.
	expiry := len(batch.Writes) == 1 && strings.HasPrefix(batch.Writes[0].Key, "jobs/resume")
	if crashDirector != "" && !expiry && !crashBackground.Match(debug.Stack()) {
		name := crashName(batch)
		crashPoint("before " + name)
		defer crashPoint("after " + name)
	}
	batch.Writes = slices.Clone(batch.Writes)
	for i, w := range batch.Writes {
		if crashMutant == "no-stored-call" && strings.HasPrefix(w.Key, "delivery/call/") {
			batch.Writes[i] = store.Write{Key: "nowhere", Blind: true}
		}
		if !strings.HasPrefix(w.Key, "action/") {
			continue
		}
		pending := len(w.Join) > 0 && w.Join[0].Index == "pending"
		switch {
		case crashMutant == "no-claim-check" && w.If == store.Absent, crashMutant == "no-fence" && w.If != store.Absent:
			batch.Writes[i].Blind = true
		case crashMutant == "no-intent" && pending:
			batch.Writes[i] = store.Write{Key: "nowhere", Blind: true}
		}
	}
	return s.Store.Commit(ctx, batch)
}

// crashName names a commit by the kinds of things that it writes. The last one of a delivery is "close".
func crashName(batch store.Batch) string {
	var kinds []string
	add := func(name string) {
		kinds = append(kinds, name[:strings.IndexAny(name+"/", "/:")])
	}
	for _, a := range batch.Appends {
		add(a.Log)
	}
	for _, w := range batch.Writes {
		if strings.HasPrefix(w.Key, "delivery/call/") && w.Value == nil {
			return "close"
		}
		add(w.Key)
	}
	slices.Sort(kinds)
	return strings.Join(slices.Compact(kinds), "+")
}
