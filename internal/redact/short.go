package redact

import "strings"

// maxShort limits a text that an agent or a tool chose, when it is recorded or logged.
const maxShort = 2 << 10

// Short is Text, cut to 2 KiB. It redacts first and cuts second, so that no secret is cut in
// half and then missed.
func (r *Redactor) Short(s string) string {
	if s = r.Text(s); len(s) > maxShort {
		return strings.ToValidUTF8(s[:maxShort], "") + "…"
	}
	return s
}
