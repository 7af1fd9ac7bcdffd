package authz

import (
	"context"

	"github.com/toolgw/toolgw/internal/call"
)

// Ready returns an error if Check would refuse every call, because the store does not confirm the
// revocations within their lease.
func (r *Revocations) Ready(ctx context.Context) error {
	_, err := r.validView(ctx, checkTimeout)
	return err
}

// Covers reports whether a call is revoked as far as this gateway knows. Unlike Check it never
// waits for the store, so it must not be used to let a call in.
func (r *Revocations) Covers(c *call.Call) bool {
	s := subjectOf(c)
	return r.view.Load().match(&s) != ""
}
