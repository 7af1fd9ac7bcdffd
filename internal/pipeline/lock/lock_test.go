package lock

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// bench has one lock, whose lease is so long that only the test renews it.
type bench struct {
	*testing.T
	locks *Locks
}

func newBench(t *testing.T) bench {
	s, err := embedded.Open(t.TempDir(), nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = s.Close() })
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New(strings.Repeat("s", 32))})
	if err != nil {
		t.Fatal(err)
	}
	return bench{t, New(s, keys, time.Hour)}
}

type held struct {
	*Lock
	holder Holder
}

func (b bench) take(action string, want bool) held {
	b.Helper()
	return b.takeAs(Holder{Action: action, Call: call.NewID("call"), Inherits: true}, want)
}

func (b bench) takeAs(holder Holder, want bool) held {
	b.Helper()
	k, _, problem := b.locks.Take(b.Context(), b.locks.Key("order"), holder, 0, time.Hour)
	if (k != nil) != want {
		b.Fatalf("%s taking the lock: got %v, want success to be %t", holder.Action, problem, want)
	}
	return held{k, holder}
}

func (b bench) end(k held, outcome call.Outcome) {
	b.Helper()
	var err error
	if w, _ := k.End(outcome); outcome == call.NotRun {
		err = b.locks.GiveBack(b.Context(), k.key, k.holder)
	} else {
		_, err = store.Swap(b.Context(), b.locks.store, w)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func TestAPausedHolderLeavesItsSuccessorAlone(t *testing.T) {
	b := newBench(t)
	paused, successor := b.take("first", true), b.take("first", true)
	paused.renewed = time.Time{}
	paused.renew()
	if err := paused.Confirm(t.Context()); !errors.Is(err, errLost) {
		t.Errorf("confirming a lock that was taken over: %v", err)
	}
	b.end(paused, call.NotRun)
	b.take("second", false)
	b.end(successor, call.Done)
	b.take("second", true)
}

func TestACallThatWasNotSentFreesOnlyItsOwnLock(t *testing.T) {
	b := newBench(t)
	b.end(b.take("first", true), call.NotRun)
	b.take("second", true)
	b.end(b.take("second", true), call.NotRun)
	b.take("third", false)
}

// A call whose gateway was cut off can reach the lock after a retry has claimed its action. If either
// took the lock over from the other, neither could give it back.
func TestALateCallAndItsRetryLeaveTheLockFree(t *testing.T) {
	b := newBench(t)
	late, retry := Holder{Action: "first", Call: "late"}, Holder{Action: "first", Call: "retry"}
	k := b.takeAs(late, true)
	b.takeAs(retry, false)
	b.end(k, call.NotRun)
	k = b.takeAs(retry, true)
	b.takeAs(late, false)
	b.end(k, call.NotRun)
	b.take("second", true)
}
