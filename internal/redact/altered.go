package redact

import "regexp"

// traces matches the masks and the notes that redaction leaves in place of what it removes.
var traces = regexp.MustCompile(`\[(?:redacted|cut off|withheld|binary|upload|too large|nested too deeply|\d+ more )|…$`)

// Altered reports whether redacted text may say less than the original did, because some of it was
// masked or left out.
func Altered(text []byte) bool { return traces.Match(text) }
