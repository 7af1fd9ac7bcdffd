package upstream

import "strings"

// A URL's path may hold a credential, as Telegram's does. It is then masked in answers, also in the
// links that the gateway itself has to read.

// Masked returns s as it would stand in one of the endpoint's answers. Compare a link from an answer
// only with a path that has been through it.
func (e *Endpoint) Masked(s string) string {
	if e.masker == nil {
		return s
	}
	b := []byte(s)
	e.masker.Mask(b)
	return string(b)
}

// Unmasked puts the credentials of the URL's path back into a link from an answer. The result is for
// the gateway to follow, and must not reach an agent.
func (e *Endpoint) Unmasked(link string) string {
	path := e.URL.EscapedPath()
	start, masked := 0, e.Masked(path) // a mask has the length of what it hides
	for segment := range strings.SplitSeq(masked, "/") {
		if original := path[start : start+len(segment)]; original != segment {
			link = strings.Replace(link, segment, original, 1)
		}
		start += len(segment) + 1
	}
	return link
}
