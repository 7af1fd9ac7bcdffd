package inprocess

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func get(ctx context.Context, wait bool, handler http.HandlerFunc) (*http.Response, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://tool/", nil)
	if err != nil {
		return nil, err
	}
	transport := &Transport{Handler: handler, Log: slog.New(slog.DiscardHandler), WaitForHandler: wait}
	return transport.RoundTrip(r)
}

func TestAPanicAfterTheLastByteBreaksTheBody(t *testing.T) {
	response, err := get(t.Context(), false, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "2")
		_, _ = io.WriteString(w, "ok")
		w.(http.Flusher).Flush()
		panic("late")
	})
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); string(body) != "ok" || err == nil || !strings.Contains(err.Error(), "panicked: late") {
		t.Errorf("got %q and the error %v", body, err)
	}
}

func TestOnlyWaitForHandlerWaitsForAHandlerThatIgnoresItsContext(t *testing.T) {
	for wait, want := range map[bool]time.Duration{false: time.Second, true: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			start := time.Now()
			response, err := get(ctx, wait, func(http.ResponseWriter, *http.Request) { time.Sleep(time.Minute) })
			if err == nil {
				_ = response.Body.Close()
			}
			if took := time.Since(start); took != want || !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("wait %t: got %v after %s, want a time-out after %s", wait, err, took, want)
			}
			time.Sleep(time.Minute) // lets the handler return
		})
	}
}

func TestCloseCancelsTheHandlerAndWaitsForIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		returned := false
		response, err := get(t.Context(), true, func(w http.ResponseWriter, r *http.Request) {
			w.(http.Flusher).Flush()
			<-r.Context().Done()
			time.Sleep(time.Minute)
			returned = true
		})
		if err != nil {
			t.Fatal(err)
		}
		_ = response.Body.Close()
		if !returned {
			t.Error("Close returned before the handler")
		}
	})
}
