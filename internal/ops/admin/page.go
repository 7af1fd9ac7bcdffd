package admin

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/store"
)

// A page of a list has defaultPage items, unless the request asks for up to maxPage.
const (
	defaultPage = 100
	maxPage     = 1000
)

// Page is part of a list. Next is the cursor of the rest, and is empty at the
// end. A page may be empty although more follow.
type Page[T any] struct {
	Items []T    `json:"items"`
	Next  string `json:"next,omitempty"`
	// Incomplete says why items may be missing or out of date, or is empty.
	Incomplete string `json:"incomplete,omitempty"`
}

// tolerate notes in the page that PostgreSQL is away or the index is behind, if err says so. It returns any other error.
func (p *Page[T]) tolerate(err error) error {
	switch {
	case errors.Is(err, store.ErrHistoryAway):
		p.Incomplete = cmp.Or(p.Incomplete, store.ErrHistoryAway.Error()+", so calls may be missing and outcomes may be out of date")
	case errors.Is(err, audit.ErrNotIndexed):
		p.Incomplete = cmp.Or(p.Incomplete, "the index is still being built, so calls may be missing and outcomes may be out of date")
	default:
		return err
	}
	return nil
}

func readLimit(c echo.Context) (int, error) {
	if c.QueryParam("limit") == "" {
		return defaultPage, nil
	}
	limit, _ := strconv.Atoi(c.QueryParam("limit"))
	if limit < 1 || limit > maxPage {
		return 0, refusef(http.StatusBadRequest, "limit must be from 1 to %d", maxPage)
	}
	return limit, nil
}

func readPage(c echo.Context) (after store.Cursor, limit int, err error) {
	after, err = parseCursor(c.QueryParam("cursor"))
	if err != nil {
		return after, 0, err
	}
	limit, err = readLimit(c)
	return after, limit, err
}

// lookAhead reads a page with list, which returns a cursor after every full page. It returns the zero
// cursor instead if nothing follows, so that the last page of a list is not an empty one.
func lookAhead[T any, Cursor comparable](after Cursor, limit int, list func(after Cursor, limit int) ([]T, Cursor, error)) ([]T, Cursor, error) {
	var end Cursor
	items, next, err := list(after, limit)
	if err != nil || next == end || len(items) < limit {
		return items, next, err
	}
	if more, rest, err := list(next, 1); err == nil && len(more) == 0 && rest == end {
		return items, end, nil
	}
	return items, next, nil
}

// formatCursor returns "" for the zero cursor, which means that there are no more pages.
func formatCursor(c store.Cursor) string {
	if c == (store.Cursor{}) {
		return ""
	}
	return fmt.Sprintf("%d:%s", c.Score, c.Key)
}

func parseCursor(text string) (store.Cursor, error) {
	if text == "" {
		return store.Cursor{}, nil
	}
	number, key, _ := strings.Cut(text, ":")
	score, err := strconv.ParseInt(number, 10, 54)
	if err != nil || score < 0 {
		return store.Cursor{}, refusef(http.StatusBadRequest, "the cursor is not one that this list gave")
	}
	return store.Cursor{Score: score, Key: key}, nil
}
