package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

var functions = template.FuncMap{
	"clock": clock, "relative": relative, "number": number, "plural": plural, "sentence": sentence,
	"words": words, "tone": tone, "pretty": pretty, "lines": lines, "meaning": meaning,
	"blocks": blocks, "long": long, "join": strings.Join, "multiline": multiline,
	"term": formatTerm, "toolError": isToolError, "settled": isSettled, "runOfCall": runOfCall, "revokedName": revokedName,
	"maxReason":    func() int { return admin.MaxReason },
	"milliseconds": func(ms float64) string { return number(int64(ms+0.5)) + " ms" },
}

// multiline escapes a text for an element that keeps white space. Its line breaks become character
// references, which visible leaves alone.
func multiline(text string) template.HTML {
	return template.HTML(strings.ReplaceAll(template.HTMLEscapeString(strings.ReplaceAll(text, "\x00", "⟨U+0000⟩")), "\n", "&#10;")) //nolint:gosec // it is escaped
}

// clock gives a time in UTC, with its date unless that is today's.
func clock(t time.Time) string {
	t = t.UTC()
	if t.Format(time.DateOnly) == time.Now().UTC().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format(time.DateTime)
}

func relative(t time.Time) string {
	var span string
	switch d := time.Since(t).Abs(); {
	case d < time.Minute:
		span = fmt.Sprintf("%.0f s", d.Seconds())
	case d < 2*time.Hour:
		span = fmt.Sprintf("%.0f min", d.Minutes())
	case d < 48*time.Hour:
		span = fmt.Sprintf("%.0f h", d.Hours())
	default:
		span = fmt.Sprintf("%.0f days", d.Hours()/24)
	}
	if time.Until(t) > time.Second {
		return "in " + span
	}
	return span + " ago"
}

// number writes a count with commas, such as 12,345.
func number(n int64) string {
	if n < 1000 {
		return strconv.FormatInt(n, 10)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(int64(n)) + " " + noun
}

// sentence gives one of the API's messages a capital letter and a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	if size == 0 {
		return ""
	}
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}

func words(code string) string { return strings.ReplaceAll(code, "_", " ") }

// tone returns the class that colours a decision, an outcome or a state.
func tone(word string) string {
	switch word {
	case "sent", "would_undo", "would_withdraw", "would_cancel", "sending", "running":
		return "sent"
	case "done", "approved", "used", "closed", "finished":
		return "good"
	case "replayed", "duplicate", "in_progress":
		return "duplicate"
	case "fallback", "withdrawn", "cancelled", "undone", "rolled_back":
		return "fallback"
	case "approval_pending", "queued", "pending", "half_open", "outdated", "irreversible", "waiting", "rolling_back", "partly_rolled_back":
		return "held"
	case "not_run", "expired", "unclaimed", "not_reached", "dropped":
		return "quiet"
	default:
		return "bad"
	}
}
