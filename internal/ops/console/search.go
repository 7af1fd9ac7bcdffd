package console

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// valueParameter is the parameter of the API that finds the calls which hold a value.
const valueParameter = "search"

// fields may stand before a colon in a search. Each is a parameter of the API's list of calls.
var fields = []string{"agent", "user", "run", "upstream", "tool", "decision", "group", "outcome", "since"}

// parseSearch turns what an operator typed into a query of the API, which does all the searching.
// FIELD:VALUE becomes that parameter. The rest of the text, with its spaces, is the one value to find.
func parseSearch(text string) (url.Values, error) {
	terms, err := splitTerms(text)
	if err != nil {
		return nil, err
	}
	query := url.Values{}
	for len(terms) > 0 {
		t := terms[0]
		for terms = terms[1:]; len(terms) > 0 && t.continuedBy(terms[0]); terms = terms[1:] {
			t.value += terms[0].gap + terms[0].value
		}
		parameter, value := t.parameter()
		switch {
		case value == "" && t.field == "":
			return nil, refusef(http.StatusBadRequest, "there is nothing between the quotes")
		case value == "":
			return nil, refusef(http.StatusBadRequest, "there is no value after %s:", t.field)
		case !query.Has(parameter):
			query.Set(parameter, value)
		case parameter == "decision":
			query.Set(parameter, query.Get(parameter)+","+value)
		case parameter == valueParameter:
			return nil, refusef(http.StatusBadRequest, "search for one value at a time, not for both %q and %q", query.Get(parameter), value)
		default:
			return nil, refusef(http.StatusBadRequest, "a search takes only one %s", parameter)
		}
	}
	return query, nil
}

// takesLabel reports whether the term's value is one of the gateway's own words. Pages print those
// with spaces, and some with a capital letter.
func (t term) takesLabel() bool {
	return t.field == "decision" || t.field == "group" || t.field == "outcome"
}

// continuedBy reports whether the next word is more of this term's value, as in "Ann Lee" or "outcome:not run".
func (t term) continuedBy(next term) bool {
	if t.quoted || next.quoted || next.field != "" {
		return false
	}
	if !t.takesLabel() {
		return t.field == ""
	}
	last := t.value[strings.LastIndex(t.value, ",")+1:]
	return last == "" || beginsLabel(codeOf(last+" "+next.value))
}

// beginsLabel reports whether the words of a code, up to any comma, are the first words of a label.
func beginsLabel(code string) bool {
	code, _, _ = strings.Cut(code, ",")
	begins := func(label string) bool { return strings.HasPrefix(codeOf(label)+"_", code+"_") }
	for decision := range explanations {
		if begins(string(decision)) {
			return true
		}
	}
	for word := range meanings {
		if begins(word) {
			return true
		}
	}
	return slices.ContainsFunc(allSeries, func(s series) bool { return begins(s.Label) || begins(s.Kind.String()) })
}

// parameter returns the term in the API's words. The label of a chart's series selects that series'
// group, also after "decision:", since the chart is called "Calls by decision".
func (t term) parameter() (name, value string) {
	if t.field == "" {
		return valueParameter, t.value
	}
	if !t.takesLabel() {
		return t.field, t.value
	}
	var codes []string
	for label := range strings.SplitSeq(t.value, ",") {
		if code := codeOf(label); code != "" {
			codes = append(codes, code)
		}
	}
	value = strings.Join(codes, ",")
	if _, isDecision := explanations[call.Code(value)]; t.field == "group" || t.field == "decision" && !isDecision {
		for _, s := range allSeries {
			if value == codeOf(s.Label) || value == s.Kind.String() {
				return "group", s.Kind.String()
			}
		}
	}
	return t.field, value
}

// codeOf undoes what words does to a code, and ignores case.
func codeOf(label string) string { return strings.Join(strings.Fields(strings.ToLower(label)), "_") }

// otherReadings returns searches that the operator may have meant by one that has found nothing.
func otherReadings(text string, query url.Values) (searches []string) {
	if len(query) != 1 {
		return nil
	}
	value := query.Get(valueParameter)
	if value == "" {
		if strings.ContainsAny(text, ` "`) {
			return nil
		}
		return []string{quote(text)} // a value such as user:17, which looks like a field
	}
	if _, after, found := strings.Cut(value, ":"); found && strings.TrimSpace(after) != "" {
		searches = append(searches, formatTerm("", strings.TrimSpace(after))) // a row prints "order: ord_17"
	}
	for _, field := range []string{"agent", "user", "run", "tool"} {
		searches = append(searches, formatTerm(field, value))
	}
	return searches
}
