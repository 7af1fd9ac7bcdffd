package authz

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// statusRemote permits with its status, or cannot be reached if that is zero.
type statusRemote struct{ status, asked int }

func (r *statusRemote) RoundTrip(*http.Request) (*http.Response, error) {
	r.asked++
	if r.status == 0 {
		return nil, &net.OpError{Op: "dial", Err: net.ErrClosed}
	}
	return &http.Response{StatusCode: r.status, Body: io.NopCloser(strings.NewReader(`{"decision":true}`))}, nil
}

func TestDecisionPointReadiness(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		call, probe       int
		ready, readyLater bool
	}{
		"unreachable":               {0, 0, false, false},
		"back":                      {0, 200, true, true},
		"fails on one call":         {500, 200, true, true},
		"may fail on the probe too": {500, 500, false, true},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, _ := deciding(0)
			remote := &statusRemote{status: c.call}
			d.remote.client.Transport = remote
			if d.Ready(t.Context()) != nil || remote.asked > 0 || d.Ask(t.Context(), refundOf("{}"), plainTool) == nil {
				t.Errorf("%s: it was probed before a call had failed, or the call passed", name)
			}
			remote.status = c.probe
			now := d.Ready(t.Context())
			time.Sleep(errorMemory)
			if later := d.Ready(t.Context()); (now == nil) != c.ready || (later == nil) != c.readyLater {
				t.Errorf("%s: got %v, and later %v", name, now, later)
			}
		})
	}
}
