package model_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call/model"
)

func timeless(text string) string { return string(model.Timeless([]byte(text))) }

func TestTimesAreTakenOutInEveryLayout(t *testing.T) {
	layouts := []string{
		time.RFC3339, time.RFC3339Nano, time.RFC1123, time.RFC1123Z, time.UnixDate, time.ANSIC, time.RubyDate, time.Kitchen, time.Stamp,
		time.DateTime, time.DateOnly, time.TimeOnly, "15:04", "3 PM", "3:04 pm MST", "20060102T150405Z", "2006-01-02_15-04-05",
		"2006-01-02 15:04:05.999999-07:00", "2006-01-02T15:04:05.000Z", "2006-01-02T15:04", "2006-01-02 15:04:05.999999999 -0700 MST m=+0.000012",
		"Mon Jan 02 2006 15:04:05 GMT-0700 (Central European Standard Time)", "1/2/2006, 3:04:05 PM", "1/2/2006, 3:04:05\u202fPM", "02/01/2006, 15:04:05",
		"2.1.2006, 15:04:05", "2006/1/2 15:04", "01/02/06", "Mon 02 Jan 2006 03:04:05 PM MST", "Mon Jan _2 03:04:05 PM MST 2006",
		"January 2, 2006", "Jan. 2, 2006", "2 January 2006", "02-Jan-2006", "Monday, January 2, 2006 at 3:04 PM MST", "Monday, January 2",
		"Monday 2 January", "3:04 PM on Monday, January 02, 2006", "2006-01-02 Monday", "Monday, 2006-01-02", "15:04-15:04",
	}
	moments := []time.Time{
		time.Date(2026, 12, 31, 22, 46, 10, 123456000, time.UTC),
		time.Date(2027, 5, 1, 0, 5, 0, 0, time.FixedZone("CEST", 2*3600)),
		time.Date(2027, 9, 8, 12, 0, 59, 1000, time.FixedZone("PDT", -7*3600)),
	}
	for _, layout := range layouts {
		for _, moment := range moments {
			text, want := "Now:\n"+moment.Format(layout)+". Pay 400.", "Now:\n<time>. Pay 400."
			for range 3 { // as it is, in a JSON string, and in JSON that is itself in a string
				if got := timeless(text); got != want {
					t.Errorf("%s\ngives %s", text, got)
				}
				text, want = strconv.QuoteToASCII(text), strconv.QuoteToASCII(want)
			}
		}
	}
}

func TestTimeless(t *testing.T) {
	for text, want := range map[string]string{
		"the 31st of December 2026, or December 1st":                    "the <time>, or <time>",
		"2026-12-31 (Thursday)":                                         "<time>)",
		`12\/31\/2026 and 2026-12-31T22:46:10\u002B01:00`:               "<time> and <time>",
		"datetime.datetime(2026, 12, 31, 22, 46, 10, 123456)":           "datetime.datetime(<time>)",
		"run-3F2504E0-4F89-11D3-9A0C-0305E82C3301-0":                    "run-<uuid>-0",
		`\n550e8400-e29b-41d4-a716-446655440000`:                        `\n<uuid>`,
		"trace_550e8400e29b41d4a716446655440000":                        "trace_<uuid>",
		`{"created_at": 1798757170, "ts":1798757170.25}`:                `{"created_at": 0, "ts":0}`,
		`"{\"updatedAt\":1798757170123,\"timestamp\": \"1798757170\"}"`: `"{\"updatedAt\":0,\"timestamp\": \"0\"}"`,
		"The Unix time is 1798757170.":                                  "The Unix time is 0.",
		"2026-12-31 22:46:10 -1200 USD":                                 "<time> -1200 USD",
		"2026-12-31 22:46:10,500,EUR":                                   "<time>,500,EUR",
		"10:46 EUR 400":                                                 "<time> EUR 400",
		"refund 25 December 31, 2026 2000":                              "refund 25 <time> 2000",
		"Date:2026-12-31,400":                                           "Date:<time>,400",
	} {
		if got := timeless(text); got != want {
			t.Errorf("%s\ngives %s\nwant  %s", text, got, want)
		}
	}
}

func TestAmountsAndNumbersStay(t *testing.T) {
	for _, text := range []string{
		"Pay 2026 for order 20261231", "12.31", "1,231.20", "$12.30 am", "order 1798757170", `{"amount": 1798757170, "format": 1798757170}`,
		"pay now 1500000000", `"overtime": 1500000000`, "INV-2026-12-31", "2026-12-31-0042", "INV/2026/12/31", "#2026-12-31", "order 112-1231-2026", "2026-13-01",
		"for December 20 USD", "in May 25 refunds", "Friday", "a ratio of 1:20", "10.1.12.2026", "version 1.2.3", "00:11:22:33:44:55", "3 amps",
		"d41d8cd98f00b204e9800998ecf8427e", "12345678901245678901234567890123", "550e8400-e29b-41d4-a716-4466554400001", "Decimal 31, 2026", "1/2 of 3/4",
	} {
		if got := timeless(text); got != text {
			t.Errorf("%s\ngives %s", text, got)
		}
	}
}

func FuzzTimeless(f *testing.F) {
	f.Add(`{"ts":1798757170.5,"a":"Thu Dec 31 22:46:10 UTC 2026\n12\/31\/2026, 1:05\u202fPM \\u00e9550e8400-e29b-41d4-a716-446655440000"}`)
	f.Fuzz(func(t *testing.T, text string) {
		if got := timeless(text); jsontext.Value(text).IsValid() && !jsontext.Value(got).IsValid(jsontext.AllowDuplicateNames(true)) {
			t.Errorf("%s\ngives %s, which is not JSON", text, got)
		}
	})
}

func BenchmarkTimeless(b *testing.B) {
	turn := `{"role":"tool","content":"{\"id\":\"clm_17\",\"filed\":\"2026-12-31T22:46:10Z\",\"amount\":412.50,\"items\":3}"},` +
		`{"role":"assistant","content":"` + strings.Repeat("The policy covers water damage up to 5000 dollars, so Maria can be paid. ", 10) + `"},`
	prompt := []byte(strings.Repeat(turn, 100))
	b.SetBytes(int64(len(prompt)))
	for b.Loop() {
		model.Timeless(prompt)
	}
}
