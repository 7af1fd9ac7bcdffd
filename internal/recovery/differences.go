package recovery

import (
	"bytes"
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call/model"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/redact"
)

const (
	// maxDifferences is how many differences are listed for one call.
	maxDifferences = 5
	// maxQuoted is about how many bytes of a value are shown, and lead how many of them come before the first that differs.
	maxQuoted, lead = 120, 30
)

// Difference is a part in which two calls differ, by their redacted records.
type Difference struct {
	// Field is such as args.memo, query.page or path. It is "call" if the two go to different tools.
	Field string `json:"field"`
	// Earlier and Now are the two values as JSON text, with … where a long one is shortened. One is empty if its call lacks the field.
	Earlier string `json:"earlier"`
	Now     string `json:"now"`
}

// comparison is what two records show of how their calls differ.
type comparison struct {
	differences []Difference
	// more counts the differences beyond maxDifferences.
	more int
	// cut is set if a record leaves out a part of its call.
	cut bool
}

func compareCalls(earlier, now *audit.Call) (c comparison) {
	if earlier.Upstream != now.Upstream || earlier.Tool != now.Tool || earlier.Method != now.Method {
		name := func(r *audit.Call) string {
			return strconv.Quote(r.Upstream + " " + cmp.Or(r.Tool, r.Method+" "+r.Path))
		}
		c.add("call", name(earlier), name(now))
		return c
	}
	c.add("path", strconv.Quote(earlier.Path), strconv.Quote(now.Path))
	c.values("query", orEmpty(earlier.Query), orEmpty(now.Query))
	if now.Kind == audit.KindModel { // as when its kept answer was looked for
		c.values("args", model.Timeless(earlier.Args), model.Timeless(now.Args))
	} else {
		c.values("args", earlier.Args, now.Args)
	}
	c.cut = slices.ContainsFunc([]jsontext.Value{earlier.Query, earlier.Args, now.Query, now.Args}, func(v jsontext.Value) bool {
		return redact.Gap(v) != "" || bytes.HasPrefix(v, []byte(`"[upload`))
	})
	return c
}

func orEmpty(object jsontext.Value) jsontext.Value {
	if len(object) == 0 {
		return jsontext.Value("{}")
	}
	return object
}

// omission matches the note with which a record ends a text, a list or an object that it has shortened.
var omission = regexp.MustCompile(`…?\[(?:\d+ more (?:bytes|items|fields)|cut off)\]"$`)

// values compares two values, of which one may be absent. Two records need not be cut at the same place,
// so what either one leaves out is no difference.
func (c *comparison) values(field string, earlier, now jsontext.Value) {
	switch kind := earlier.Kind(); {
	case bytes.Equal(earlier, now):
	case kind == '{' && now.Kind() == kind:
		c.objects(field, decoded[map[string]jsontext.Value](earlier), decoded[map[string]jsontext.Value](now))
	case kind == '[' && now.Kind() == kind:
		c.lists(field, decoded[[]jsontext.Value](earlier), decoded[[]jsontext.Value](now))
	case !beginsWithCut(earlier, now) && !beginsWithCut(now, earlier):
		c.add(field, string(earlier), string(now))
	}
}

// beginsWithCut reports whether cut is a shortened text that whole begins with.
func beginsWithCut(whole, cut []byte) bool {
	note := omission.FindIndex(cut)
	return note != nil && bytes.HasPrefix(whole, cut[:note[0]])
}

func decoded[T any](value jsontext.Value) (v T) {
	_ = json.Unmarshal(value, &v, httpio.Lenient) // a record holds valid JSON, and its kind has been checked
	return v
}

func (c *comparison) objects(field string, earlier, now map[string]jsontext.Value) {
	const more = "…" // the name under which a record says what it has left out
	both := maps.Clone(earlier)
	maps.Copy(both, now)
	for _, name := range slices.Sorted(maps.Keys(both)) {
		leftOut := earlier[name] == nil && earlier[more] != nil || now[name] == nil && now[more] != nil
		if name != more && !leftOut {
			c.values(field+"."+name, earlier[name], now[name])
		}
	}
}

func (c *comparison) lists(field string, earlier, now []jsontext.Value) {
	for i := range max(len(earlier), len(now)) {
		a, aCut := itemAt(earlier, i)
		b, bCut := itemAt(now, i)
		if aCut || bCut {
			return
		}
		c.values(field+"["+strconv.Itoa(i)+"]", a, b)
	}
}

// itemAt returns an item of a list, or nil. cut is set if the record has left the list out from there on.
func itemAt(list []jsontext.Value, i int) (_ jsontext.Value, cut bool) {
	if i >= len(list) {
		return nil, false
	}
	note := omission.FindIndex(list[i])
	return list[i], i == len(list)-1 && note != nil && note[0] == len(`"`)
}

// add notes two texts if they differ. Of long ones it keeps the place where they begin to.
func (c *comparison) add(field, earlier, now string) {
	switch {
	case earlier == now:
	case len(c.differences) == maxDifferences:
		c.more++
	default:
		same := 0
		for same < min(len(earlier), len(now)) && earlier[same] == now[same] {
			same++
		}
		from := 0
		if max(len(earlier), len(now)) > maxQuoted && same > 2*lead {
			from = same - lead
		}
		c.differences = append(c.differences, Difference{excerpt(field, 0), excerpt(earlier, from), excerpt(now, from)})
	}
}

// excerpt returns up to maxQuoted bytes of a text, in whole characters.
func excerpt(text string, from int) string {
	to := min(from+maxQuoted, len(text))
	part := strings.ToValidUTF8(text[from:to], "")
	if from > 0 {
		part = "…" + part
	}
	if to < len(text) {
		part += "…"
	}
	return part
}
