package cases

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// chargeFirst charges a call to its tool's limits as if nothing had been spent yet.
func chargeFirst(ctx context.Context, c *call.Call, tool *config.Tool, v *expr.Variables) *call.Problem {
	if len(tool.Limits) == 0 {
		return nil
	}
	keys, err := keyring.Open(ctx, emptyStore{}, []secret.Text{secret.New(rand.Text() + rand.Text())})
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	limits := limit.New(emptyStore{}, keys)
	_, problem := limits.Charge(ctx, limits.Bill(c, tool, v), c.ID)
	return problem
}

// emptyStore accepts every write and keeps none. It implements only the methods that the
// keyring and the limits call.
type emptyStore struct{ store.Store }

func (emptyStore) Now() time.Time { return time.Now() }

func (emptyStore) Get(_ context.Context, keys ...string) ([]store.Record, error) {
	return make([]store.Record, len(keys)), nil
}

func (emptyStore) Commit(_ context.Context, batch store.Batch) ([]store.Result, error) {
	results := make([]store.Result, len(batch.Writes))
	for i := range results {
		results[i].Applied = true
	}
	return results, nil
}
