package admin

import (
	"errors"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config"
)

// A date or a time must lie in these years.
const firstYear, lastYear = 1970, 2999

// onlyAge matches what is meant as an age, even if it is no valid one.
var onlyAge = regexp.MustCompile(`^-?[0-9.]+([ a-zµμ][ a-zµμ0-9.]*)?$`)

// parsePeriod reads the parameters since and until. An empty one is refused, because it is likely
// to come from a variable that was not set.
func parsePeriod(query url.Values, now time.Time) (p audit.Period, err error) {
	if query.Has("since") {
		if p.Since, err = parseTime(query.Get("since"), now); err != nil {
			return p, refusef(http.StatusBadRequest, "since: %v", err)
		}
	}
	if !query.Has("until") {
		return p, nil
	}
	until := strings.TrimSpace(query.Get("until"))
	if p.Until, err = parseTime(until, now); err != nil {
		return p, refusef(http.StatusBadRequest, "until: %v", err)
	}
	if _, err := time.Parse(time.DateOnly, until); err == nil { // the whole day counts
		p.Until = p.Until.AddDate(0, 0, 1)
	}
	if !p.Since.Before(p.Until) {
		return p, refusef(http.StatusBadRequest, "since (%s) must be before until (%s)", p.Since.UTC().Format(time.RFC3339), p.Until.UTC().Format(time.RFC3339))
	}
	return p, nil
}

// parseTime reads an age such as 30d, a date, which stands for its start in UTC, or a time in RFC 3339.
// Its error is worded to follow the name of a parameter.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	if onlyAge.MatchString(text) {
		age, err := config.ParseDuration(text)
		return now.Add(-age), err
	}
	for _, layout := range []string{time.DateOnly, time.RFC3339} {
		if t, err := time.Parse(layout, text); err == nil && firstYear <= t.Year() && t.Year() <= lastYear {
			return t, nil
		}
	}
	return time.Time{}, errors.New("must be an age such as 24h or 30d, a date such as 2026-03-31, or a time such as 2026-03-31T14:00:00Z, in the years 1970 to 2999")
}
