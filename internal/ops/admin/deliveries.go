package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
)

// Delivery is a queued write or an approved call that the gateway sends itself, as it stands now.
type Delivery struct {
	// ID is that of the call that was kept.
	ID      string         `json:"id"`
	State   delivery.State `json:"state"`
	Outcome call.Outcome   `json:"outcome"`
	// Detail says why it waits, or how it ended.
	Detail      string `json:"detail,omitempty"`
	CancelledBy string `json:"cancelled_by,omitempty"`

	Agent    string `json:"agent"`
	User     string `json:"user"`
	Run      string `json:"run"`
	Upstream string `json:"upstream"`
	Tool     string `json:"tool"`
	Method   string `json:"method"`
	Path     string `json:"path"`
	Summary  string `json:"summary,omitempty"`
	Approval string `json:"approval_id,omitempty"`

	Tries int `json:"tries"`
	// SentBy is the call with which the gateway sent it. A try that only leads to more waiting has no record, and is not named.
	SentBy  string    `json:"sent_by,omitempty"`
	Queued  time.Time `json:"queued"`
	Expires time.Time `json:"expires"`
}

// Waits reports whether the delivery has not run, and is still to be sent.
func (d Delivery) Waits() bool { return d.State == delivery.Queued }

// CanCancel also holds for an unknown delivery, which holds up its run and may be resolved as not run.
func (d Delivery) CanCancel() bool { return d.Waits() || d.State == delivery.Unknown }

// deliveryList reads deliveries for operators.
type deliveryList struct {
	deliveries *delivery.Deliveries
	runs       *recovery.Runs
	store      store.Store
}

func (l deliveryList) show(d *delivery.Delivery) Delivery {
	lead := store.Lead(l.store)
	shown := Delivery{
		ID: d.ID, State: d.State, Outcome: d.Outcome, Detail: d.Detail, CancelledBy: d.Operator,
		Agent: d.Agent, User: d.User, Run: d.Run, Upstream: d.Upstream, Tool: d.Tool, Method: d.Method, Path: d.Path, Summary: d.Summary,
		Approval: d.Approval, Tries: d.Tries, Queued: d.Queued.Add(-lead).UTC(), Expires: d.Expires.Add(-lead).UTC(),
	}
	if d.Outcome != call.Pending && d.Outcome != call.NotRun {
		shown.SentBy = d.SentBy
	}
	return shown
}

func (l deliveryList) list(c echo.Context) error {
	q, err := readCallQuery(c, l.runs)
	if err != nil {
		return err
	}
	page, _, err := l.page(c.Request().Context(), q, delivery.State.Open)
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, page)
}

// page returns the open deliveries that a query selects and whose state is wanted, oldest first. more says
// whether others may follow, which the cursor cannot if the limit is zero.
func (l deliveryList) page(ctx context.Context, q callQuery, wanted func(delivery.State) bool) (page Page[Delivery], more bool, _ error) {
	after, err := parseCursor(q.Cursor)
	if err != nil {
		return page, false, err
	}
	is := func(want, got string) bool { return want == "" || want == got }
	scanned, since := 0, q.Since.Add(store.Lead(l.store))
	for d, err := range l.deliveries.List(ctx, l.deliveries.ScopeOf(q.wholeRun, q.Agent, q.User), after) {
		if err != nil {
			return page, false, err
		}
		selected := wanted(d.State) && is(q.Upstream, d.Upstream) && namesTool(q.tool, d.Upstream, d.Tool) && !d.Queued.Before(since)
		// A full page ends only at the first row of the next, so that no cursor leads to nothing.
		if selected && len(page.Items) == q.Limit || scanned == maxScanned {
			page.Next = formatCursor(after)
			return page, true, nil
		}
		if selected {
			page.Items = append(page.Items, l.show(d))
		}
		scanned, after = scanned+1, d.Cursor()
	}
	return page, false, nil
}
