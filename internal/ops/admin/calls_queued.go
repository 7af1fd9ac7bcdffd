package admin

import (
	"context"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// queuedCursor begins a cursor into the second part of the list of pending calls.
const queuedCursor = "queued:"

// pending lists the actions that are running, and after them the calls that wait for the gateway to send them.
func (l callList) pending(ctx context.Context, q callQuery) (page Page[CallDetail], err error) {
	cursor, inQueue := strings.CutPrefix(q.Cursor, queuedCursor)
	if !inQueue {
		if page, err = l.open(ctx, q, q.outcome, true); err != nil || page.Next != "" {
			return page, err
		}
		cursor = ""
	}
	q.Cursor, q.Limit = cursor, q.Limit-len(page.Items)
	queued, more, err := l.queue.page(ctx, q, func(s delivery.State) bool { return s == delivery.Queued })
	if err != nil {
		return page, err
	}
	if more {
		page.Next = queuedCursor + queued.Next
	}
	ids := make([]string, len(queued.Items))
	for i, d := range queued.Items {
		ids[i] = d.ID
	}
	found, err := l.audit.FindAllWith(ctx, ids, q.Value)
	if err = page.tolerate(err); err != nil {
		return page, err
	}
	var records []audit.Record
	for _, id := range ids {
		if record, ok := found[id]; ok {
			records = append(records, record)
		}
	}
	selects := l.audit.Filter(audit.Query{Where: q.Where})
	rows, err := l.rows.of(ctx, slices.DeleteFunc(records, func(r audit.Record) bool { return !selects(r) }), q.Value)
	for _, row := range rows {
		row.ActionOutcome = row.Outcome
		page.Items = append(page.Items, row)
	}
	return page, page.tolerate(err)
}
