package expr

import (
	"errors"
	"net/url"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolgw/toolgw/internal/call"
)

// readArgs returns the arguments, or an error if upstreams could disagree on them.
func readArgs(c *call.Call) ref.Val {
	var args ref.Val
	var err error
	switch {
	case c.Body.Args != nil:
		args, err = readJSON(c.Body.Args, true)
	case len(c.Body.Bytes) > 0:
		// If this counted as no arguments, an agent could avoid a rule by changing the format.
		err = errors.New("its body is neither JSON nor a form, so it has no args")
	default:
		args = newObject()
	}
	if fields, ok := args.(*object); ok {
		if isForm(c) {
			markAmbiguousFormFields(fields)
		}
		err = checkAgainstQuery(fields, c)
	}
	if err != nil {
		return types.WrapErr(err)
	}
	return args
}

// isForm reports whether the call's arguments were parsed from a form, and not from JSON.
func isForm(c *call.Call) bool {
	return hasFormType(c) && c.Body.FormArgs()
}

func hasFormType(c *call.Call) bool {
	return strings.Contains(strings.ToLower(c.Header.Get("Content-Type")), "form")
}

// markAmbiguousFormFields marks the form fields that upstreams read differently: a name
// that is given several times, where any of the values may count, and the a of a[b], which
// some upstreams turn into an object.
func markAmbiguousFormFields(fields *object) {
	for key, value := range fields.fields {
		name, _ := asText(key)
		if outer, _, nested := strings.Cut(name, "["); nested {
			fields.markAmbiguous(outer, "is given as form fields with brackets; send JSON")
		} else if list, ok := value.(traits.Lister); ok && holdsText(list) {
			fields.markAmbiguous(name, "is given more than once")
		}
	}
}

func holdsText(list traits.Lister) bool {
	for items := list.Iterator(); items.HasNext() == types.True; {
		if items.Next().Type() == types.StringType {
			return true
		}
	}
	return false
}

// checkAgainstQuery guards against frameworks that merge the query into the arguments. It
// fails if the query gives an argument another value. It marks a name that is only in the
// query as ambiguous, unless the method is GET or HEAD, which have no body.
func checkAgainstQuery(fields *object, c *call.Call) error {
	if c.Query == "" {
		return nil
	}
	bodiless := strings.EqualFold(c.Method, "GET") || strings.EqualFold(c.Method, "HEAD")
	query, _ := url.ParseQuery(strings.ReplaceAll(c.Query, ";", "%3B")) // the fields that parse are enough
	if strings.Contains(c.Query, ";") {                                 // some upstreams split there too
		split, _ := url.ParseQuery(strings.ReplaceAll(c.Query, ";", "&"))
		for name, values := range split {
			if query[name] == nil {
				query[name] = values
			}
		}
	}
	for name, values := range query {
		outer, _, nested := strings.Cut(name, "[")
		if field, found := fields.byFolded(fold(name)); found {
			if text, err := asText(fields.fields[field]); err != nil || len(values) > 1 || values[0] != text {
				return errors.New("its query and its body give different values for " + quote(name))
			}
		} else if _, found := fields.byFolded(fold(outer)); !bodiless || nested && found {
			fields.markAmbiguous(outer, "stands in the query, and belongs in the body")
		}
	}
	return nil
}
