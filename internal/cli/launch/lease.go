package launch

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

const (
	// retryTime is the pause after a request that failed.
	retryTime = 500 * time.Millisecond
	// requestTime bounds one renewal, so that a connection that hangs leaves time for another.
	requestTime = 2 * authz.RenewEvery
	// endTime is how long the end of a launch is tried. The token stops soon even if that fails.
	endTime = 10 * time.Second
)

// lease keeps a launch's token working.
type lease struct {
	// api has the lease's key as its credential.
	api *admin.Client
	say func(string)
}

func newLease(operator *admin.Client, begun admin.Launch, say func(string)) lease {
	return lease{api: &admin.Client{URL: operator.URL, HTTP: operator.HTTP, Token: secret.New(begun.LeaseKey)}, say: say}
}

// renew tells the gateway that the command has started, and renews the lease until ctx ends. It never gives
// up, since an outage may end and a config may be put right, and the token then works again. It tells the
// user once for each time that it fails.
func (l lease) renew(ctx context.Context) {
	renewal, pause := admin.Renewal{Started: true}, authz.RenewEvery
	for again := true; again; again = sleep(ctx, pause) {
		// A request is not cut short by the command's end, so that even the shortest launch fences the one before.
		request, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTime)
		state, err := admin.Post[admin.LaunchState](request, l.api, "/v1/launches/renew", renewal)
		cancel()
		if state.Warning != "" {
			l.say(state.Warning)
		}
		if err == nil {
			renewal.Started, pause = false, authz.RenewEvery
			continue
		}
		if pause != retryTime && ctx.Err() == nil {
			l.say("the command's token could not be renewed, and may stop working until it is: " + err.Error())
		}
		pause = retryTime
	}
}

// end stops the token, and has the gateway record how the command ended.
func (l lease) end(ctx context.Context, exit audit.Exit) {
	ctx, cancel := context.WithTimeout(ctx, endTime)
	defer cancel()
	for {
		_, err := admin.Post[admin.LaunchState](ctx, l.api, "/v1/launches/end", exit)
		if err == nil {
			return
		}
		refusal, answered := errors.AsType[*admin.Error](err)
		if answered && refusal.Status < http.StatusInternalServerError || !sleep(ctx, retryTime) {
			l.say("the end of this launch may not have been recorded: " + err.Error())
			return
		}
	}
}

// sleep waits for d, and returns false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
