package expr

import (
	"net/url"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
)

// readQuery parses the query. It marks a name that is only in the form body as ambiguous,
// because many frameworks look for a parameter in both places.
func (v *Variables) readQuery() ref.Val {
	values, err := url.ParseQuery(v.call.Query)
	if err != nil {
		return types.NewErr("its query is malformed")
	}
	if c := v.call; c.Body.Opaque() && hasFormType(c) {
		return types.WrapErr(c.Body.ParseErr)
	}
	query := singleValues(values)
	if !isForm(v.call) {
		return query
	}
	fields, ok := v.arguments().(*object)
	if !ok {
		return v.arguments()
	}
	for key := range fields.fields {
		name, _ := asText(key)
		if _, found := query.byFolded(fold(name)); !found {
			query.markAmbiguous(name, "stands in the form, and belongs in the query")
		}
	}
	return query
}

// queryText writes each field of a query as a decoded "name: value" line, including
// repeated and malformed ones.
func queryText(raw string) ref.Val {
	var b strings.Builder
	for field := range strings.SplitSeq(raw, "&") {
		if decoded, err := url.QueryUnescape(field); err == nil {
			field = decoded
		}
		b.WriteString(strings.Replace(field, "=", ": ", 1) + "\n")
	}
	return types.String(b.String())
}

func readHeaders(header map[string][]string) ref.Val {
	lowered := make(map[string][]string, len(header))
	for name, values := range header {
		name = strings.ReplaceAll(strings.ToLower(name), "_", "-") // as CGI and WSGI do
		lowered[name] = append(lowered[name], values...)
	}
	headers := singleValues(lowered)
	headers.anyCase = true
	return headers
}

// singleValues makes it an error to read a name that stands twice, since upstreams
// differ on which value counts.
func singleValues(values map[string][]string) *object {
	o := newObject()
	for name, list := range values {
		if len(list) > 1 || !o.add(name, types.String(list[0])) {
			twice := types.NewErr("%s is given more than once", quote(name))
			o.add(name, twice)
			first, _ := o.byFolded(fold(name))
			o.fields[first] = twice
			o.markAmbiguous(name, "is given more than once") // in whichever case it is asked for
		}
	}
	return o.rebuilt()
}
