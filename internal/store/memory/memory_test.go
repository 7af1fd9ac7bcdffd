package memory_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/memory"
	"github.com/toolgw/toolgw/internal/store/storetest"
)

func open(*testing.T) store.Store { return memory.New() }

func TestContract(t *testing.T) {
	t.Parallel()
	storetest.Run(t, open)
}

func TestContractInABubble(t *testing.T) {
	t.Parallel()
	storetest.Suite{Bubble: true}.Run(t, open)
}

func TestARecordExpiresExactlyAtItsTTL(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := storetest.T{T: t, Store: memory.New()}
		s.Apply(store.Write{Key: "other", Token: 1}, store.Write{Key: "k", Token: 1, TTL: time.Hour})
		if written, now := s.Get("k").Time, s.Store.Now(); now.Before(written) {
			t.Errorf("Now is %v, before the write at %v", now, written)
		}
		time.Sleep(time.Hour - time.Nanosecond)
		if !s.Get("k").Exists() {
			t.Error("the record expired early")
		}
		time.Sleep(time.Nanosecond)
		if s.Get("k").Exists() {
			t.Error("the record outlived its TTL")
		}
	})
}
