package jobs

import (
	"context"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// List returns a page of the jobs that are queued or running, and the cursor of the next page, which is zero
// after the last. It leaves out a job that cannot be read. One that runs meanwhile may be on two pages.
func (q *Queue[T]) List(ctx context.Context, page store.Page) (jobs []T, next store.Cursor, _ error) {
	members, err := q.store.Range(ctx, q.name, page)
	for _, m := range members {
		if r, err := keyring.UnsealValue[record[T]](q.keys, m.Key, m.Value); err == nil {
			jobs = append(jobs, r.Job)
		}
	}
	if len(members) == page.Limit {
		next = members[len(members)-1].Cursor
	}
	return jobs, next, err
}
