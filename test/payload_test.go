package test

import (
	"context"
	"io"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/test/rig"
)

// foundBy returns the ids of the calls that a search for a value lists.
func foundBy(g *rig.Gateway, value string) string {
	var ids []string
	for _, r := range rig.Rows[audit.Record](g, "calls", "list", "--search", value) {
		ids = append(ids, r.ID)
	}
	return strings.Join(ids, " ")
}

// buried returns JSON in which a record has no room for the order, nor for the values that it would mask.
func buried(order string, rows int) string {
	return `{"rows":[` + strings.Repeat(`{"note":"some filling for a row"},`, rows) +
		`{"order":"` + order + `","password":"hunter2","dob":"1970-01-02","staff":"EMP-123456","tax":987654321}]}`
}

const maskingPatterns = `audit: {max_payload: 256B, mask: [{pattern: 'EMP-\d+'}, {pattern: '^\d{9}$'}]}`

func wantNoMaskedValueFound(t *testing.T, g *rig.Gateway) {
	t.Helper()
	for _, value := range []string{"hunter2", "1970-01-02", "EMP-123456", "987654321"} {
		rig.Equal(t, "the calls with "+value, foundBy(g, value), "")
	}
}

func TestSearchFindsWhatARecordLeavesOut(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "redact: [args.rows.dob, result.rows.dob]", Top: maskingPatterns})
	want := map[string]string{
		"in_args": g.Call("POST", "/staff/987654321?who=EMP-123456", buried("in_args", 20_000), "Toolgw-Reason: for EMP-123456").WantFresh(201).CallID(),
		"in_form": g.Call("POST", "/form", strings.Repeat("a=b&", 5000)+"order=in_form&password=hunter2", "Content-Type: application/x-www-form-urlencoded").CallID(),
	}
	tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		_, _ = io.WriteString(w, gzipText(buried("in_gzip", 40_000)))
	})
	want["in_gzip"] = g.Call("GET", "/packed", "", "Accept-Encoding: gzip").CallID()
	for order, id := range want {
		rig.Equal(t, "the calls with "+order, foundBy(g, order), id)
	}

	held, _ := rig.Held(t)
	tool.Answer(held)
	g.Begin("POST", "/held", buried("in_intent", 1000))
	tool.AwaitRequests(4)
	g.Crash()
	rig.Until(t, "the write of the dead gateway is found", func() bool { return foundBy(g, "in_intent") != "" })

	wantNoMaskedValueFound(t, g)
	for _, text := range []string{"in_args", "in_form", "in_gzip", "in_intent", "EMP-123456", "987654321"} {
		rig.Equal(t, "whether the export or the log has "+text, strings.Contains(g.Run("audit", "export")+g.Log(), text), false)
	}
}

func TestSearchFindsAnOpenCallByWhatItsRecordLeavesOut(t *testing.T) {
	t.Parallel()
	held, _ := rig.Held(t)
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: queuesAll + "redact: [args.rows.dob, query.dob]", Top: maskingPatterns})
	longQuery := func(order string) string {
		return "/pay?" + strings.Repeat("n=filler&", 5000) + "staff=EMP-123456&order=" + order
	}
	g.Begin("POST", longQuery("running_query"), buried("running", 100))
	tool.AwaitRequests(1)
	tool.Answer(rig.Drop)
	g.Call("POST", longQuery("unknown_query")+"&dob=1970-01-02&password=hunter2", buried("unknown", 100))
	tool.Answer(rig.JSON(503, "{}"))
	g.Call("POST", longQuery("queued_query"), buried("queued", 100)).WantProblem(409, "queued")

	for order, outcome := range map[string]string{"running": "pending", "unknown": "unknown", "queued": "pending"} {
		for _, value := range []string{order, order + "_query"} {
			rig.Equal(t, "whether "+value+" is found", foundBy(g, value) != "", true)
			rig.Equal(t, "whether "+value+" is found as "+outcome, len(rig.Rows[audit.Record](g, "calls", "list", "--search", value, "--outcome", outcome)) > 0, true)
		}
	}
	rig.Equal(t, "the pending calls with another's value", len(rig.Rows[audit.Record](g, "calls", "list", "--search", "unknown", "--outcome", "pending")), 0)
	wantNoMaskedValueFound(t, g)
}

func TestSearchFindsWhatARecordLeavesOutOfAnMCPResult(t *testing.T) {
	t.Parallel()
	rig.InBothEras(t, func(t *testing.T, era rig.Era) {
		server := rig.NewMCPServer(t, era, nil)
		server.Add(&mcp.Tool{Name: "report"}, func(context.Context, *mcp.CallToolRequest, rig.MCPCall) (*mcp.CallToolResult, error) {
			return rig.TextResult(buried("in_text", 10_000)), nil
		})
		g := rig.Start(t, rig.Config{URL: server.URL, Upstream: "protocol: mcp, redact: [result.content.text.rows.dob]", Top: maskingPatterns})
		rig.Connect(t, g.URL+"/api", era, nil).Call("report", rig.Args{})
		rig.Equal(t, "how many calls have the order", len(strings.Fields(foundBy(g, "in_text"))), 1)
		wantNoMaskedValueFound(t, g)
	})
}

func TestExportOfAPeriod(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{Store: rig.History(t), URL: tool.URL})
	now := func() string { return time.Now().Format(time.RFC3339Nano) }
	g.Call("GET", "/before", "")
	since := now()
	held, release := rig.Held(t)
	tool.Answer(held)
	slow, _ := g.Begin("GET", "/slow", "")
	tool.AwaitRequests(2)
	until := now()
	tool.Answer(rig.Created)
	g.Call("GET", "/after", "")
	release()
	id := rig.Receive(t, "the slow call's answer", slow).CallID()

	export, publicKey := g.Run("audit", "export", "--since", since, "--until", until), strings.TrimSpace(g.Run("audit", "key"))
	if calls := exportedRecords(t, export, audit.TypeCall); len(calls) != 1 || calls[0].ID != id {
		t.Errorf("want only the slow call in:\n%s", export)
	}
	rig.Equal(t, "the calls of the last day", len(exportedRecords(t, g.Run("audit", "export", "--since", "1d"), audit.TypeCall)), 3)
	wantCommandFails(t, g, "must be before until", "audit", "export", "--since", "1h", "--until", "2h")
	wantCommandFails(t, g, "since: must be an age", "audit", "export", "--since", "")

	g.Stop(syscall.SIGTERM)
	g.WriteFile("period.jsonl", export)
	wantText(t, "the verdict", g.Run("audit", "verify", "period.jsonl", "--public-key", publicKey), "verifies: 1 record in 1 chain, since 20", ", until 20")
}

func TestExportOutlastsTheReadTimeout(t *testing.T) {
	t.Parallel()
	const readTimeout = 2 * time.Second
	g := rig.Start(t, rig.Config{
		URL: rig.NewTool(t, rig.JSON(200, `"`+strings.Repeat("word ", 200_000)+`"`)).URL,
		Top: "audit: {max_payload: 1MiB}\nrequests: {read_timeout: " + readTimeout.String() + "}",
	})
	for range 16 { // more than the sockets hold
		g.Call("GET", "/large", "").WantFresh(200)
	}
	lines, err := g.Admin().Stream(t.Context(), http.MethodGet, "/v1/audit/export?since=1d", nil)
	rig.Equal(t, "the error", err, nil)
	defer lines.Close()
	time.Sleep(readTimeout + time.Second) // as a slow reader does
	export, err := io.ReadAll(lines)
	rig.Equal(t, "the error", err, nil)
	g.WriteFile("export.jsonl", string(export))
	wantText(t, "the verdict", g.Run("audit", "verify", "export.jsonl"), "verifies: 16 records")
}
