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

// chargeFirst charges a call against limits of which nothing is spent.
func chargeFirst(ctx context.Context, c *call.Call, tool *config.Tool, v *expr.Variables) *call.Problem {
	if len(tool.Limits) == 0 {
		return nil
	}
	keys, err := keyring.Open(ctx, blank{}, []secret.Text{secret.New(rand.Text() + rand.Text())})
	if err != nil {
		return call.CannotAsk("its store", err)
	}
	_, problem := limit.New(blank{}, keys).Charge(ctx, c, tool, v)
	return problem
}

// blank is a store that takes every write and keeps none. It has only the methods
// that a keyring and limits use.
type blank struct{ store.Store }

func (blank) Now() time.Time { return time.Now() }

func (blank) Get(_ context.Context, keys ...string) ([]store.Record, error) {
	return make([]store.Record, len(keys)), nil
}

func (blank) Commit(_ context.Context, batch store.Batch) ([]store.Result, error) {
	results := make([]store.Result, len(batch.Writes))
	for i := range results {
		results[i].Applied = true
	}
	return results, nil
}
