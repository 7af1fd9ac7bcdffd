package authz

import "context"

// Ready returns an error if Check would refuse every call, because the store does not confirm the
// revocations within their lease.
func (r *Revocations) Ready(ctx context.Context) error {
	_, err := r.validView(ctx, checkTimeout)
	return err
}
