package admin

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/store"
)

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
	if after, err = parseCursor(c.QueryParam("cursor")); err == nil {
		limit, err = readLimit(c)
	}
	return after, limit, err
}

// formatCursor gives "" for the zero cursor, which ends a list.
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
