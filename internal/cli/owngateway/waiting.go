package owngateway

import (
	"context"
	"iter"
	"net/url"
	"time"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

const (
	// countTime and maxCounted bound the counting of what is waiting.
	countTime  = 2 * time.Second
	maxCounted = 1000
)

// Waiting counts what a gateway has left in its store, of any run, for which a gateway must run again.
type Waiting struct {
	Approvals  int `json:"approvals,omitzero"`
	Deliveries int `json:"deliveries,omitzero"`
}

func countWaiting(ctx context.Context, api *admin.Client) Waiting {
	ctx, cancel := context.WithTimeout(ctx, countTime)
	defer cancel()
	return Waiting{Approvals: count(admin.List[approval.Request](ctx, api, "/v1/approvals", url.Values{}))}
}

// count counts the items before the first error, up to maxCounted.
func count[T any](items iter.Seq2[T, error]) (n int) {
	for _, err := range items {
		if err != nil || n == maxCounted {
			break
		}
		n++
	}
	return n
}

func sendWhatIsDue(context.Context, *admin.Client) {}
