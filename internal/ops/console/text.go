package console

import (
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
)

// maxIndented is the deepest nesting of JSON that is shown indented. Indented text grows with the
// square of the depth, so anything deeper is shown on one line.
const maxIndented = 24

var functions = template.FuncMap{
	"clock": clock, "relative": relative, "number": number, "plural": plural, "sentence": sentence,
	"words": words, "tone": tone, "pretty": pretty, "lines": lines,
	"milliseconds": func(ms float64) string { return number(int64(ms+0.5)) + " ms" },
}

// visible replaces each character that is invisible, or that changes the direction of text, by
// its code, such as ⟨U+202E⟩. An agent cannot then hide anything from an operator.
func visible(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for _, r := range string(text) {
		if ' ' <= r && r <= '~' || unicode.IsPrint(r) && !unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector) {
			out = utf8.AppendRune(out, r)
		} else {
			out = fmt.Appendf(out, "⟨U+%04X⟩", r)
		}
	}
	return out
}

// pretty returns the lines of a JSON value, indented, and no lines for an empty value or null.
// Names keep their order, and numbers their spelling.
func pretty(value jsontext.Value) []string {
	if len(value) == 0 || string(value) == "null" {
		return nil
	}
	for d := jsontext.NewDecoder(strings.NewReader(string(value)), httpio.Lenient); d.PeekKind() != 0; {
		if _, err := d.ReadToken(); err != nil || d.StackDepth() > maxIndented {
			return []string{string(value)}
		}
	}
	value = value.Clone()
	_ = value.Indent(jsontext.WithIndent("  ")) // the loop above has shown that it is valid
	return lines(string(value))
}

func lines(text string) []string { return strings.Split(strings.TrimSuffix(text, "\n"), "\n") }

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
	case "sent", "would_undo":
		return "sent"
	case "done", "approved", "used", "undone", "closed":
		return "good"
	case "replayed", "duplicate", "in_progress":
		return "duplicate"
	case "fallback":
		return "fallback"
	case "approval_pending", "pending", "half_open", "outdated", "irreversible":
		return "held"
	case "not_run", "expired", "unclaimed", "not_reached":
		return "quiet"
	default:
		return "bad"
	}
}
