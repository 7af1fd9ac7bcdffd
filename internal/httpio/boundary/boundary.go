// Package boundary finds the boundary of a multipart body as the servers that receive it do.
package boundary

import (
	"mime"
	"regexp"
	"strings"
)

// longest is well above the 70 bytes that RFC 2046 allows.
const longest = 1 << 10

// parameterValue matches a quoted value in a Content-Type, or an unquoted one together with the =
// before it.
var parameterValue = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|=[^";,\s\\]+`)

// Of returns the boundary that a multipart Content-Type of any kind names, or "". Clients leave
// out the quotes that a boundary such as ----=_Part_0 needs, and servers accept that.
func Of(contentType string) string {
	const kind = "multipart/"
	if len(contentType) < len(kind) || !strings.EqualFold(contentType[:len(kind)], kind) {
		return ""
	}
	_, parameters, _ := mime.ParseMediaType(parameterValue.ReplaceAllStringFunc(contentType, func(value string) string {
		if bare, ok := strings.CutPrefix(value, "="); ok {
			return `="` + bare + `"`
		}
		return value
	}))
	if len(parameters["boundary"]) > longest {
		return ""
	}
	return parameters["boundary"]
}
