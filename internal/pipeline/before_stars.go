package pipeline

import (
	"bytes"
	"net/url"
	"regexp"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
)

// starred matches a whole value that a tool shows in place of a secret: ***, sk_live_****1234, **** **** **** 4242,
// j***@example.com, a URL with *** as its password, or [REDACTED]. It does not match * * * * * or ***bold***.
var starred = regexp.MustCompile(`(?i)^(?:` +
	`(?:[^\s*•●]+ ?)?[*•●]{3,}(?:[ -][*•●]+)*[ -]?[^\s*•●]*` +
	`|[\[<(*_]+(?:redacted|masked|filtered|hidden)[\]>)*_]+|(?-i:REDACTED)` +
	`)$`)

// writesStars reports whether an undo has a value that its tool has hidden in the reading. To write that back would
// destroy the real value. One that the action itself has written does not count, since the undo adds no harm then.
func writesStars(undo *call.Side, action *keptCall) bool {
	written := starredIn(action.Query, action.Args)
	return slices.ContainsFunc(starredIn(undo.Query, undo.Body), func(value string) bool { return !slices.Contains(written, value) })
}

// starredIn returns the starred values in a query and in a body, which is JSON or a form.
func starredIn(query string, body []byte) (found []string) {
	add := func(value string) {
		if starred.MatchString(value) {
			found = append(found, value)
		}
	}
	if !jsontext.Value(body).IsValid(lenient) {
		query, body = query+"&"+string(body), nil
	}
	form, _ := url.ParseQuery(query) // what could be read is enough
	for _, values := range form {
		for _, value := range values {
			add(value)
		}
	}
	for d := jsontext.NewDecoder(bytes.NewBuffer(body), lenient); ; {
		token, err := d.ReadToken()
		if err != nil {
			return found
		}
		if token.Kind() == '"' {
			add(token.String())
		}
	}
}
