package authz

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/store/memory"
)

func TestALeaseHoldsOnlyWhileItIsRenewed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := memory.New()
		defer s.Close()
		ctx, leases := context.Background(), NewLeases(s)
		want := func(what string, got, want error) {
			t.Helper()
			if !errors.Is(got, want) {
				t.Fatalf("%s: got %v, want %v", what, got, want)
			}
		}
		want("before it has begun", leases.check(ctx, "tok"), errLeaseRunOut)
		for range 100 {
			want("renewing", leases.Renew(ctx, "tok"), nil)
			time.Sleep(RenewEvery)
			want("while it is renewed", leases.check(ctx, "tok"), nil)
		}
		time.Sleep(leaseTime)
		want("without renewals", leases.check(ctx, "tok"), errLeaseRunOut)

		time.Sleep(72 * time.Hour)
		time.AfterFunc(RenewEvery, func() { _ = leases.Renew(ctx, "tok") })
		want("just before the first renewal after an outage", leases.check(ctx, "tok"), nil)

		want("ending", leases.End(ctx, "tok"), nil)
		want("a late renewal", leases.Renew(ctx, "tok"), ErrLeaseEnded)
		want("after its end", leases.check(ctx, "tok"), ErrLeaseEnded)
	})
}
