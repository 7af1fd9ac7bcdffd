package admin

import (
	"net/url"
	"strings"
	"testing"
	"time"
)

func TestParsePeriod(t *testing.T) {
	now := time.Date(2026, 4, 10, 12, 0, 0, 0, time.UTC)
	for query, want := range map[string]string{
		"":                                    "0001-01-01 00:00:00 to 0001-01-01 00:00:00",
		"since=30d&until=1d12h":               "2026-03-11 12:00:00 to 2026-04-09 00:00:00",
		"since=2026-03-31&until=2026-03-31":   "2026-03-31 00:00:00 to 2026-04-01 00:00:00",
		"until=2026-03-31T14:00:00%2B02:00":   "0001-01-01 00:00:00 to 2026-03-31 12:00:00",
		"since=1h&until=2h":                   "since (2026-04-10T11:00:00Z) must be before until (2026-04-10T10:00:00Z)",
		"since=2026-04-01&until=2026-03-31":   "must be before until",
		"since=30":                            "since: needs a unit",
		"since=-1h":                           "since: must not be negative",
		"since=":                              "since: must be an age",
		"until=yesterday":                     "until: must be an age",
		"until=2026-02-30":                    "a date such as",
		"until=9999-12-31":                    "in the years",
		"until=0001-01-01T00:00:00Z":          "in the years",
		"since=2026-03-31T14:00:00&until=10m": "a time such as",
	} {
		values, _ := url.ParseQuery(query)
		p, err := parsePeriod(values, now)
		got := p.Since.UTC().Format(time.DateTime) + " to " + p.Until.UTC().Format(time.DateTime)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
}
