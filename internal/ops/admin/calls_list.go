package admin

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/idempotency"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
)

const (
	// maxScanned is how many pending or unknown actions are read for one page of a list.
	maxScanned = 5000
	// runningCursor begins a cursor into the first part of a search, and recordedCursor one into the second.
	runningCursor, recordedCursor = "running:", "recorded:"
)

// callList lists calls as they stand now.
type callList struct {
	audit   *audit.Log
	actions *idempotency.Actions
	queue   deliveryList
	rows    callRows
}

func (l callList) list(c echo.Context) error {
	q, err := readCallQuery(c, l.rows.runs)
	if err != nil {
		return err
	}
	var page Page[CallDetail]
	switch ctx := c.Request().Context(); {
	case q.outcome == call.Pending:
		page, err = l.pending(ctx, q)
	case q.outcome == call.Unknown:
		page, err = l.open(ctx, q, call.Unknown, true)
	case q.outcome == "" && q.Value != "":
		page, err = l.search(ctx, q)
	default:
		page, err = l.recorded(ctx, q)
	}
	if err != nil {
		return err
	}
	if q.handle != "" { // the ids of other runs may look the same once they are redacted
		page.Items = slices.DeleteFunc(page.Items, func(row CallDetail) bool { return row.RunHandle != q.handle })
	}
	return reply(c, http.StatusOK, page)
}

// search lists the running calls that have a value, and then the recorded ones. A call has no record until it ends.
func (l callList) search(ctx context.Context, q callQuery) (running Page[CallDetail], err error) {
	cursor, inLog := strings.CutPrefix(q.Cursor, recordedCursor)
	if !inLog {
		q.Cursor, cursor = strings.TrimPrefix(q.Cursor, runningCursor), ""
		if running, err = l.open(ctx, q, call.Pending, false); err != nil {
			return running, err
		}
		switch {
		case running.Next != "":
			running.Next = runningCursor + running.Next
			return running, nil
		case len(running.Items) == q.Limit:
			running.Next = recordedCursor
			return running, nil
		}
	}
	q.Cursor, q.Limit = cursor, q.Limit-len(running.Items)
	page, err := l.recorded(ctx, q)
	hasEnded := func(row CallDetail) bool {
		return slices.ContainsFunc(page.Items, func(recorded CallDetail) bool { return recorded.ID == row.ID })
	}
	page.Items = append(slices.DeleteFunc(running.Items, hasEnded), page.Items...)
	if page.Next != "" {
		page.Next = recordedCursor + page.Next
	}
	return page, err
}

// recorded lists calls from the audit log.
func (l callList) recorded(ctx context.Context, q callQuery) (page Page[CallDetail], err error) {
	l.audit.StoreCounts(ctx)
	where := q.Where
	q.Counts, q.Where = true, func(r *audit.Call) bool { return where(r) && (q.outcome == "" || recovery.MayStandAs(r, q.outcome)) }
	var records []audit.Record
	records, page.Next, err = lookAhead(q.Cursor, q.Limit, func(cursor string, limit int) ([]audit.Record, string, error) {
		q.Cursor, q.Limit = cursor, limit
		list, err := l.audit.List(ctx, q.Query)
		page.Incomplete = cmp.Or(page.Incomplete, list.Incomplete)
		return list.Records, list.Next, err
	})
	if errors.Is(err, audit.ErrBadCursor) {
		return page, refusef(http.StatusBadRequest, "%v", audit.ErrBadCursor)
	}
	if err = page.tolerate(err); err != nil {
		return page, err
	}
	page.Items, err = l.rows.of(ctx, records, q.Value)
	page.Items = slices.DeleteFunc(page.Items, func(row CallDetail) bool { return q.outcome != "" && row.Outcome != q.outcome })
	return page, page.tolerate(err)
}

// open returns one row for each action that is pending or unknown now: that of its latest call. It needs no
// history, however old the action is. withTasks includes the actions that a tool has accepted, whose calls have ended.
func (l callList) open(ctx context.Context, q callQuery, outcome call.Outcome, withTasks bool) (page Page[CallDetail], _ error) {
	after, err := parseCursor(q.Cursor)
	if err != nil {
		return page, err
	}
	scanned, selects := 0, l.audit.Filter(q.Query)
	for action, err := range l.actions.Open(ctx, outcome, after) {
		if err != nil {
			return page, err
		}
		record, err := pipeline.IntentRecord(action)
		if err != nil {
			return page, err
		}
		selected := selects(record) && (withTasks || !action.Accepted)
		// A full page ends only at the first row of the next, so that no cursor leads to nothing.
		if selected && len(page.Items) == q.Limit || scanned == maxScanned {
			page.Next = formatCursor(after)
			break
		}
		if selected {
			row, err := l.rows.ofOpen(record, action, q.Value)
			if err != nil {
				return page, err
			}
			page.Items = append(page.Items, row)
		}
		scanned, after = scanned+1, action.Cursor
	}
	return page, nil
}
