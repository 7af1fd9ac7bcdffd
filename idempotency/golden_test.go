package idempotency

import (
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/toolgw/toolgw/internal/call"
)

var update = flag.Bool("update", false, "add the names of new calls to testdata/names.txt")

// goldenCalls each change one write. A case may be added, and never edited.
var goldenCalls = []struct {
	name, settings string
	change         func(*call.Call)
}{
	{"keyless", "", func(*call.Call) {}},
	{"keyed", "", func(c *call.Call) { c.Key = "k-1" }},
	{"run", "", func(c *call.Call) { c.Run = "task-1" }},
	{"user", "", func(c *call.Call) { c.Caller.User = "ann" }},
	{"identity", "", func(c *call.Call) { c.Identity, c.Key = "\x00ord_17\x00", "k-1" }},
	{"query", "", func(c *call.Call) { c.Path, c.Query = "/a%2Fb//%C3%A9/", "z=%zz&a=2&a=1&flag&b=x+y" }},
	{"text", "", func(c *call.Call) { c.Body.Args, c.Body.Bytes = nil, []byte("plain\x00text") }},
	{"verbatim", "", func(c *call.Call) { c.Body.Verbatim = true }},
	{"odd-json", "", func(c *call.Call) { c.Body.Args = []byte(`{"a":"\ud800","a":[-0.0,1e99999999999,{}]}`) }},
	{"mcp", "", func(c *call.Call) { c.Method, c.Path, c.Header = "tools/call", "/refund", nil }},
	{"api-key", "", func(c *call.Call) { c.Header.Set("X-Api-Key", "key-1") }},
	{"cookie", "", func(c *call.Call) { c.Header.Set("Cookie", "s=1") }},
	{"forwarded-jwt", "", func(c *call.Call) { c.Header.Set("Authorization", "Bearer e30.eyJpc3MiOiJpIiwic3ViIjoicyJ9.c2ln") }},
	{"header", "", func(c *call.Call) { c.Header.Set("X-Tenant", "t1"); c.Header.Set("X-Request-Id", "r1") }},
	{"dedupe-headers", ", dedupe: {headers: [x-tenant]}", func(c *call.Call) { c.Header.Set("X-Tenant", "t1") }},
	{"ignore", ", dedupe: {ignore: [args.order, query.t]}", func(c *call.Call) { c.Query = "t=1&u=2" }},
}

func goldenCall(change func(*call.Call)) *call.Call {
	body := []byte(`{"order":"ord_17","amount":40.50}`)
	c := &call.Call{
		Caller: call.Caller{Issuer: "https://idp.example", Agent: "bot"}, Upstream: "api", Tool: "refund", Effect: call.Write,
		Method: "POST", Path: "/refunds", Header: http.Header{"Content-Type": {"application/json; charset=utf-8"}}, Body: call.Body{Bytes: body, Args: body},
	}
	change(c)
	return c
}

// What is stored is found by these names, and compared with these digests. If one
// changes, a retry that spans an upgrade is sent again or refused.
func TestGoldenNames(t *testing.T) {
	const file = "testdata/names.txt"
	kept, err := os.ReadFile(file)
	must(t, err)
	var got strings.Builder
	for _, golden := range goldenCalls {
		f, c := newFixture(t, golden.settings), goldenCall(golden.change)
		l, problem := f.actions.names.lookupOf(c, f.tool, Beginning{})
		if problem != nil {
			t.Fatalf("%s: %v", golden.name, problem)
		}
		stored := map[string]string{
			"fingerprint": fmt.Sprintf("%x", fingerprintOf(c, f.tool.Dedupe.Ignore)), "key": l.key, "content": l.content.configured, "caller": l.caller.exact,
			"headers": fmt.Sprint(l.headers), "loop": l.loopKey, "whole-content": f.actions.Content(c, f.tool),
			"request": f.actions.Request(c, f.tool), "upstream-key": f.actions.names.upstreamKey(golden.name),
		}
		for _, what := range slices.Sorted(maps.Keys(stored)) {
			fmt.Fprintln(&got, golden.name, what, stored[what])
		}
	}
	was := strings.ReplaceAll(string(kept), "\r", "")
	if *update && strings.HasPrefix(got.String(), was) {
		must(t, os.WriteFile(file, []byte(got.String()), 0o644))
	} else if diff := cmp.Diff(was, got.String()); diff != "" {
		t.Errorf("stored names changed; -update only adds new ones at the end (-%s +code):\n%s", file, diff)
	}
}
