package storetest

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// CallAll calls every method that takes a context, all at once, and returns
// their errors by name. One of them waits for an hour on a store that works.
func CallAll(ctx context.Context, s store.Store) map[string]error {
	calls := map[string]func() error{
		"Get":    func() error { _, err := s.Get(ctx, "k"); return err },
		"Commit": func() error { _, err := store.Swap(ctx, s, store.Write{Key: "k", Token: 1}); return err },
		"Range":  func() error { _, err := s.Range(ctx, "i", store.Page{Limit: 1}); return err },
		"Read":   func() error { _, err := s.Read(ctx, "l", store.Span{Limit: 1}); return err },
		"Wait":   func() error { _, err := s.Read(ctx, "l", store.Span{Limit: 1, Wait: time.Hour}); return err },
		"Trim":   func() error { return s.Trim(ctx, "l", 1) },
		"Ping":   func() error { return s.Ping(ctx) },
	}
	errs := map[string]error{}
	var mu sync.Mutex
	var wg sync.WaitGroup
	for name, call := range calls {
		wg.Go(func() {
			err := call()
			mu.Lock()
			defer mu.Unlock()
			errs[name] = err
		})
	}
	wg.Wait()
	return errs
}

func testEndedContext(t T) {
	ctx, cancel := context.WithCancel(t.Context())
	time.AfterFunc(brief, cancel)
	if _, err := t.Store.Read(ctx, "l", store.Span{Limit: 1, Wait: time.Hour}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled wait gave %v", err)
	}
	for name, err := range CallAll(ctx, t.Store) {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	t.Must(t.Store.Ping(t.Context()))
	equal(t, "record of a commit that was cancelled beforehand", t.Get("k"), store.Record{})
}

func testCancellingSparesOthers(t T) {
	var wg sync.WaitGroup
	defer wg.Wait()
	for caller := range 8 {
		wg.Go(func() {
			value := []byte{0}
			for i := range 50 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i*20)*time.Microsecond)
				_, _ = store.Swap(ctx, t.Store, store.Write{Key: "hasty", Blind: true, Token: store.NewToken(), Value: value})
				_, _ = t.Store.Get(ctx, "hasty")
				cancel()
				value[0]++ // the race detector objects if the store still holds it
			}
		})
		wg.Go(func() {
			for i := range 50 {
				w := store.Write{Key: fmt.Sprint(caller, "/", i), Token: store.NewToken()}
				result, swapErr := store.Swap(t.Context(), t.Store, w)
				record, getErr := store.GetOne(t.Context(), t.Store, w.Key)
				if err := errors.Join(swapErr, getErr); err != nil || !result.Applied || record.Token != w.Token {
					t.Errorf("%s: result %+v, record %+v, error %v", w.Key, result, record, err)
				}
			}
		})
	}
}

func testClose(t T) {
	waiter := make(chan error)
	go func() {
		_, err := t.Store.Read(t.Context(), "l", store.Span{Limit: 1, Wait: time.Hour})
		waiter <- err
	}()
	t.reads("other", store.Span{Wait: brief}) // lets it begin to wait
	t.Must(t.Store.Close())
	if <-waiter == nil {
		t.Error("a wait ended without an error when the store closed")
	}
	for name, err := range CallAll(t.Context(), t.Store) {
		if err == nil {
			t.Errorf("%s works after Close", name)
		}
	}
}
