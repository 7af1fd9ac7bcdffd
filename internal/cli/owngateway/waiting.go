package owngateway

import (
	"context"
	"iter"
	"net/url"
	"time"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

const (
	// countTime and maxCounted bound the counting of what is waiting.
	countTime  = 2 * time.Second
	maxCounted = 1000
	// dueTime bounds the wait for approved calls to be sent, and duePoll is how often they are looked at.
	dueTime = 10 * time.Second
	duePoll = 50 * time.Millisecond
)

// Waiting counts what a gateway has left in its store, of any run, for which a gateway must run again.
type Waiting struct {
	Approvals  int `json:"approvals,omitzero"`
	Deliveries int `json:"deliveries,omitzero"`
}

func countWaiting(ctx context.Context, api *admin.Client) Waiting {
	ctx, cancel := context.WithTimeout(ctx, countTime)
	defer cancel()
	return Waiting{
		Approvals:  count(admin.List[approval.Request](ctx, api, "/v1/approvals", url.Values{}), func(approval.Request) bool { return true }),
		Deliveries: count(deliveries(ctx, api), admin.Delivery.Waits),
	}
}

// awaitApproved gives the calls that have just been approved their first try. Otherwise a gateway that was
// started for `toolgw approvals approve` would exit before it had sent what that command approved.
func awaitApproved(ctx context.Context, api *admin.Client) {
	ctx, cancel := context.WithTimeout(ctx, dueTime)
	defer cancel()
	untried := func(d admin.Delivery) bool {
		return d.State == delivery.Sending || d.Waits() && d.Approval != "" && d.Detail == "" // a try leaves the reason why it must wait
	}
	for count(deliveries(ctx, api), untried) > 0 && ctx.Err() == nil {
		time.Sleep(duePoll)
	}
}

func deliveries(ctx context.Context, api *admin.Client) iter.Seq2[admin.Delivery, error] {
	return admin.List[admin.Delivery](ctx, api, "/v1/deliveries", url.Values{})
}

// count counts the wanted items among the first maxCounted, up to the first error.
func count[T any](items iter.Seq2[T, error], wanted func(T) bool) (n int) {
	seen := 0
	for item, err := range items {
		if seen++; err != nil || seen > maxCounted {
			break
		}
		if wanted(item) {
			n++
		}
	}
	return n
}
