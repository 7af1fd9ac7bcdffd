package idempotency

import (
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// names turns calls into names: keyed hashes that can be store keys, and that reveal nothing of
// the call. Stored actions are found by these names, so what goes into one must never change.
// TestGoldenNames checks that.
type names struct{ keys *keyring.Keyring }

// Request returns a name for exactly this call by exactly this caller, so that two calls with the
// same name may be given the same answer. It includes what dedupe.ignore leaves out. It also
// includes the given headers, such as Accept, which otherwise never count.
func (a *Actions) Request(c *call.Call, tool *config.Tool, headers ...string) string {
	caller := a.Owner(c)
	if tool.Upstream.CallerHeaders.ReadsRun() { // the upstream may answer each run differently
		caller += " " + c.Run
	}
	return a.names.wholeCall("request", caller, c, tool, headers)
}

// Content is like Request, but stays the same when a forwarded credential is refreshed, as Caller does.
func (a *Actions) Content(c *call.Call, tool *config.Tool) string {
	return a.names.wholeCall("whole content", a.Caller(c), c, tool, nil)
}

func (n names) wholeCall(purpose, caller string, c *call.Call, tool *config.Tool, headers []string) string {
	content, _ := fingerprint(c, c.Query, omissions{})
	digests := n.headerDigests(c.Header)
	delete(digests, tool.KeyHeader)
	return n.keys.Name(append([]string{purpose, caller, c.Upstream, content}, headerParts(c, tool, digests, headers...)...)...)
}

// headerDigests returns a short digest of each header that may change what the call means.
func (n names) headerDigests(h http.Header) map[string]string {
	digests := map[string]string{}
	for name, values := range h {
		if significantHeader(name) {
			digests[name] = n.headerDigest(name, values)
		}
	}
	return digests
}

func (n names) headerDigest(name string, values []string) string {
	return n.keys.Name(name, headerValue(name, values))[:12]
}

// upstreamKey returns the idempotency key for the upstream that follows from a seed. It has the
// shape of a version 4 UUID, because some APIs accept nothing else.
func (n names) upstreamKey(seed string) string {
	h := fmt.Sprintf("%x", digest(n.keys.Name("upstream key", seed)))
	return h[:8] + "-" + h[8:12] + "-4" + h[12:15] + "-a" + h[15:18] + "-" + h[18:30]
}

// appendHeaders appends the name and value of each of the named headers that the call has.
func appendHeaders(parts []string, c *call.Call, headers []string) []string {
	for _, name := range slices.Sorted(slices.Values(headers)) {
		if values := c.Header[name]; values != nil {
			parts = append(parts, name, headerValue(name, values))
		}
	}
	return parts
}

// headerParts returns what a call's headers add to a name: the digests, sorted by header, and
// then the names and values of the extra headers and of the tool's dedupe.headers.
func headerParts(c *call.Call, tool *config.Tool, digests map[string]string, extra ...string) []string {
	parts := sortedDigests(digests)
	for _, name := range slices.Concat(extra, tool.Dedupe.Headers) {
		parts = append(parts, name, headerValue(name, c.Header[name]))
	}
	return parts
}

func sortedDigests(digests map[string]string) []string {
	var sorted []string
	for _, name := range slices.Sorted(maps.Keys(digests)) {
		sorted = append(sorted, digests[name])
	}
	return sorted
}
