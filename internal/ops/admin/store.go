package admin

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/loss"
)

// LossRequest asks the gateways to go on without data that their store has lost, or is to give up.
type LossRequest struct {
	Reason string `json:"reason,omitempty"`
}

// Acceptance is the answer to a LossRequest. Its ID is always "store".
type Acceptance struct {
	ID string `json:"id"`
	// Accepted is false if there was no loss to accept.
	Accepted bool `json:"accepted"`
	// Found is when the accepted loss was found. It is zero if only History was lost.
	Found time.Time `json:"found,omitzero"`
	// History means that PostgreSQL had lost history.
	History bool `json:"history,omitzero"`
}

// Detachment is the answer to a request to stop using PostgreSQL. Its ID is always "store".
type Detachment struct {
	ID string `json:"id"`
	// Detached is false if no database was in use.
	Detached bool `json:"detached"`
}

// StoreStatus says how the store stands. Its ID is always "store".
type StoreStatus struct {
	ID string `json:"id"`
	// HistoryAway is set while the history in PostgreSQL cannot be read.
	HistoryAway bool `json:"history_away"`
}

type storeHandler struct {
	guard    *loss.Guard
	journal  *journal.Journal
	recorder recorder
}

// show asks for the note of a run that does not exist, which takes a read of PostgreSQL if there is one.
func (h storeHandler) show(c echo.Context) error {
	_, err := h.journal.Rollbacks(c.Request().Context(), []string{h.journal.Name("")})
	away := errors.Is(err, store.ErrHistoryAway)
	if err != nil && !away {
		return err
	}
	return reply(c, http.StatusOK, StoreStatus{ID: "store", HistoryAway: away})
}

func (h storeHandler) accept(c echo.Context) error {
	request, err := decode[LossRequest](c)
	if err != nil {
		return err
	}
	var lost store.Loss
	var history bool
	err = h.recorder.operation(c, "store accept", "the store", request.Reason).do(c.Request().Context(), func(ctx context.Context) (err error) {
		if lost, err = h.guard.Accept(ctx); err == nil {
			history, err = store.HistoryOf(h.guard.Store).AcceptHistoryLoss(ctx)
		}
		return err
	})
	if err != nil {
		return err
	}
	answer := Acceptance{ID: "store", Accepted: lost.Open || history, History: history}
	if lost.Open {
		answer.Found = lost.Found.Add(-store.Lead(h.guard.Store)).UTC()
	}
	return reply(c, http.StatusOK, answer)
}

func (h storeHandler) detach(c echo.Context) error {
	request, err := decode[LossRequest](c)
	if err != nil {
		return err
	}
	answer := Detachment{ID: "store"}
	err = h.recorder.operation(c, "store detach", "the store", request.Reason).do(c.Request().Context(), func(ctx context.Context) (err error) {
		answer.Detached, err = store.HistoryOf(h.guard.Store).DetachHistory(ctx)
		return err
	})
	if err != nil {
		return err
	}
	return reply(c, http.StatusOK, answer)
}
