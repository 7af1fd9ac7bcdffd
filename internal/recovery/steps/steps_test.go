package steps

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

const keep, retention = time.Hour, 10 * time.Hour

// fleet is two gateways on one store.
type fleet struct {
	*testing.T
	store          *memory.Store
	writer, reader *Steps
}

func onFleet(t *testing.T, test func(fleet)) {
	synctest.Test(t, func(t *testing.T) {
		f := fleet{T: t, store: memory.New()}
		keys, err := keyring.Open(t.Context(), f.store, []secret.Text{secret.New("a-secret-for-the-tests-0123456789ab")})
		f.must(err)
		o := Options{
			Store: f.store, Keys: keys, Log: slog.New(slog.DiscardHandler), Retention: retention,
			Keep: func() time.Duration { return keep }, Unkept: func(string) []string { return nil },
		}
		f.writer, f.reader = New(o), New(o)
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		for _, s := range []*Steps{f.writer, f.reader} {
			running.Go(func() { s.Run(t.Context()) })
		}
		test(f)
	})
}

func (f fleet) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f fleet) end(run string, end Ending) Report {
	f.Helper()
	report := f.writer.Report(Call{Run: run, Step: expr.Step{Tool: "pay", Content: &expr.Content{}}}, end)
	f.must(f.writer.Commit(f.Context(), report))
	return report
}

func (f fleet) read(run string) *expr.Steps {
	f.Helper()
	view, err := f.reader.Read(f.Context(), run)
	f.must(err)
	return view.For(Earlier{}, nil)
}

// want compares the ids of some steps. One in doubt has a question mark, and a gap is an ellipsis.
func (f fleet) want(steps *expr.Steps, want string) {
	f.Helper()
	var ids []string
	if steps.Missing != "" {
		ids = append(ids, "...")
	}
	for step := range steps.List {
		ids = append(ids, step.ID+map[bool]string{true: "?"}[step.InDoubt])
	}
	if got := strings.Join(ids, " "); got != want {
		f.Errorf("the steps are %q, want %q", got, want)
	}
}

func (f fleet) stored(run string) (entries, reminders int) {
	f.Helper()
	log, err := f.store.Read(f.Context(), logName(run), store.Span{Limit: 1000})
	f.must(err)
	index, err := f.store.Range(f.Context(), remindersIndex, store.Page{Limit: 1000})
	f.must(err)
	return len(log), len(index)
}

func TestEntriesAddUpInAnyOrderAndHoweverOftenTheyAreStored(t *testing.T) {
	onFleet(t, func(f fleet) {
		a := f.end("r", Ending{ID: "a"})
		f.end("r", Ending{ID: "a", InDoubt: true}) // another gateway took its sender for dead
		f.end("r", Ending{ID: "b", InDoubt: true})
		before := f.read("r")

		won, lost := f.end("r", Ending{ID: "b"}), f.end("r", Ending{ID: "b"})
		f.must(f.writer.Withdraw(f.Context(), lost))
		f.want(f.read("r"), "a b")
		f.must(f.writer.Withdraw(f.Context(), won))
		f.must(f.writer.Undo(f.Context(), "r", "a"))
		f.must(f.writer.Commit(f.Context(), a))
		f.must(f.writer.Undo(f.Context(), "r", "c"))
		f.end("r", Ending{ID: "c"})
		f.want(f.read("r"), "b?")
		f.want(before, "a b?") // a view never changes
	})
}

func TestRetrySeesWhatItsFirstCallSaw(t *testing.T) {
	onFleet(t, func(f fleet) {
		f.end("r", Ending{ID: "before"})
		f.end("r", Ending{ID: "settled later", InDoubt: true})
		seen, err := f.reader.Read(f.Context(), "r")
		f.must(err)
		f.end("r", Ending{ID: "meanwhile"})
		f.end("r", Ending{ID: "own", Saw: seen.Position})
		f.end("r", Ending{ID: "resent", InDoubt: true})
		f.end("r", Ending{ID: "settled later"})

		view, err := f.reader.Read(f.Context(), "r")
		f.must(err)
		f.want(view.For(Earlier{Step: "own"}, nil), "before")
		f.want(view.For(Earlier{Step: "resent"}, nil), "before settled later meanwhile own")
	})
}

func TestRunThatPausesExpiresWhole(t *testing.T) {
	onFleet(t, func(f fleet) {
		f.end("r", Ending{ID: "a"})
		time.Sleep(keep - time.Second)
		f.end("r", Ending{ID: "b"})
		time.Sleep(keep - time.Second)
		f.want(f.read("r"), "a b")
		time.Sleep(keep / 4)
		if entries, reminders := f.stored("r"); entries+reminders > 0 {
			f.Errorf("%d entries and %d reminders are left", entries, reminders)
		}
		f.end("r", Ending{ID: "c"})
		f.want(f.read("r"), "... c")
	})
}

func TestRunThatNeverPausesLosesOnlyItsOldestSteps(t *testing.T) {
	onFleet(t, func(f fleet) {
		const stepsInRetention = int(retention / (keep / 2))
		for i := range 3 * stepsInRetention {
			f.end("r", Ending{ID: fmt.Sprint(i)})
			time.Sleep(keep / 2)
			entries, _ := f.stored("r")
			if gap := f.read("r").Missing != ""; entries <= i && !gap || gap && i < stepsInRetention-1 {
				f.Fatalf("after %d steps, %d are left, and the gap is %t", i+1, entries, gap)
			}
			if entries < min(i+1, stepsInRetention-1) || entries > stepsInRetention+2 {
				f.Fatalf("after %d steps, %d are left", i+1, entries)
			}
		}
	})
}

func TestGatewayForgetsStepsThatTheStoreHasLost(t *testing.T) {
	onFleet(t, func(f fleet) {
		f.end("r", Ending{ID: "a"})
		f.want(f.read("r"), "a")
		f.store.Lose()
		f.end("r", Ending{ID: "b"})
		f.want(f.read("r"), "b")
	})
}

func TestMemoryIsBounded(t *testing.T) {
	onFleet(t, func(f fleet) {
		result := []byte(`"` + strings.Repeat("x", maxInline-100) + `"`)
		for i := range maxRunSize/len(result) + 1 {
			f.end("r", Ending{ID: fmt.Sprint(i), Result: result})
		}
		if got := f.read("r"); got.Unusable != tooLarge || got.List != nil {
			f.Errorf("a run that is too large gives %+v", got)
		}
		for i := range maxCacheSize / runOverhead {
			r := f.reader.cache.run(fmt.Sprint(i))
			f.reader.cache.weigh(r)
		}
		if c := f.reader.cache; c.size > maxCacheSize || c.runs["r"] != nil {
			f.Errorf("the cache has %d bytes, and still the run that was used first: %t", c.size, c.runs["r"] != nil)
		}
	})
}
