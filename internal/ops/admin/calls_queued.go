package admin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
)

// queuedCursor begins a cursor into the second part of the list of pending calls.
const queuedCursor = "queued:"

// leftToGateway reports whether a call may have ended with its sending left to the gateway. Its record
// then does not say what became of it.
func leftToGateway(r *audit.Call) bool {
	return r.Decision == string(call.Queued) || r.Decision == string(call.ApprovalPending)
}

// addDeliveries gives each call that has a delivery that delivery, in one round trip. A call that was left to the
// gateway also gets its outcome.
func (h callsHandler) addDeliveries(ctx context.Context, rows []CallDetail) error {
	var ids []string
	for _, row := range rows {
		if row.Delivery != "" || leftToGateway(row.Call) {
			ids = append(ids, cmp.Or(row.Delivery, row.ID))
		}
	}
	if ids == nil {
		return nil
	}
	found, err := h.deliveries.GetAll(ctx, ids)
	if err != nil {
		return err
	}
	for i, row := range rows {
		if d := found[cmp.Or(row.Delivery, row.ID)]; d != nil {
			rows[i].keep(h.queue.show(d))
		}
	}
	return nil
}

func (row *CallDetail) keep(d Delivery) {
	row.Kept = &d
	if row.Decision == string(call.Queued) || leftToGateway(row.Call) && d.State != delivery.Dropped {
		row.Outcome = d.Outcome
	}
}

// pendingCalls lists the actions that are running, and after them the calls that wait for the gateway to send them.
func (h callsHandler) pendingCalls(ctx context.Context, q audit.Query) (page Page[CallDetail], err error) {
	cursor, inQueue := strings.CutPrefix(q.Cursor, queuedCursor)
	if !inQueue {
		if page, err = h.openActions(ctx, q); err != nil || page.Next != "" {
			return page, err
		}
		cursor = ""
	}
	q.Cursor, q.Limit = cursor, q.Limit-len(page.Items)
	queued, more, err := h.queue.page(ctx, q, func(s delivery.State) bool { return s == delivery.Queued })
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
	records, err := h.audit.FindAll(ctx, ids)
	for _, d := range queued.Items {
		if record, found := records[d.ID]; found {
			row := CallDetail{Record: record, ActionOutcome: call.Pending, Kept: &d}
			row.Outcome = call.Pending
			page.Items = append(page.Items, row)
		}
	}
	return page, err
}

// rows returns the records that have an outcome by now, or all of them if that is empty.
func (h callsHandler) rows(ctx context.Context, records []audit.Record, outcome call.Outcome) ([]CallDetail, error) {
	rows := make([]CallDetail, len(records))
	for i, record := range records {
		rows[i].Record = record
	}
	err := h.addDeliveries(ctx, rows)
	return slices.DeleteFunc(rows, func(row CallDetail) bool { return outcome != "" && row.Outcome != outcome }), err
}
