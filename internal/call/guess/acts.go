package guess

import (
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
)

// gluedAct matches a verb of adding, sending or paying that is joined to its noun, as in appendblock.
// notGluedAct matches the ordinary words that begin in the same way, such as address and payments.
var (
	gluedAct    = regexp.MustCompile(`^(add|append|insert|create|send|pay)...`)
	notGluedAct = regexp.MustCompile(`^(add(ress|on|it|ing|end)|append(i|ed)|insertion|created(at|by|on|after|before|since)$|send(er|ing|grid)|pay(ment|load|pal|roll|ee|er|out|able|check|slip|wall))`)
)

// Acts reports whether a call's path or query has a verb of adding, sending or paying, as in
// GET /sendMessage, PUT /blob?comp=appendblock and GET /api?action=pay. Such a call may do
// something new each time that it arrives, whatever its method promises.
func Acts(c *call.Call) bool {
	segments := segmentsOf(c)
	for i, segment := range segments {
		verbs := sends | acts | actsOrNoun
		if i+1 < len(segments) && route.IsID(segments[i+1]) {
			verbs &^= actsOrNoun
		}
		if hasVerb(segment, verbs) {
			return true
		}
	}
	for field := range strings.SplitSeq(c.Query, "&") {
		name, value, _ := strings.Cut(field, "=")
		if decoded, err := url.QueryUnescape(value); err == nil {
			value = decoded
		}
		// A name such as charge only says what its value is. A value with spaces is text, such as a search.
		if hasVerb(name, sends|acts) || !strings.Contains(value, " ") && hasVerb(value, sends|acts|actsOrNoun) {
			return true
		}
	}
	return false
}

// hasVerb reports whether a name has a verb of a class. After a reading verb such a word is a noun,
// as in getSendQuota, unless a conjunction stands between them, as in get_or_create.
func hasVerb(text string, verbs class) bool {
	reading := false
	return slices.ContainsFunc(named(text).words, func(w word) bool {
		reading = w.isOnlyAVerb() || reading && !w.is(conjunctions)
		return !reading && (w.is(verbs) || gluedAct.MatchString(w.text) && !notGluedAct.MatchString(w.text))
	})
}
