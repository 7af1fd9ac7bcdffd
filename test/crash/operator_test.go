package crash

import (
	"crypto/ed25519"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/test/rig"
)

func (s *simulation) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func list[T any](s *simulation, path string, query url.Values) (items []T) {
	s.t.Helper()
	for item, err := range admin.List[T](s.t.Context(), s.gateway.Admin(), path, query) {
		s.must(err)
		items = append(items, item)
	}
	return items
}

// open lists the actions that are pending or unknown, apart from those that wait in the queue.
func (s *simulation) open(outcome call.Outcome) (records []audit.Record) {
	for _, row := range list[admin.CallDetail](s, "/v1/calls", url.Values{"outcome": {string(outcome)}}) {
		if outcome != call.Pending || row.Kept == nil || !row.Kept.Waits() {
			records = append(records, row.Record)
		}
	}
	return records
}

// recorded returns the action that a call's record is about.
func recorded(r audit.Record) action {
	if r.Side != "" && r.Path != "" {
		return actionOf(path.Base(r.Path), r.Args)
	}
	return actionOf(r.Tool, r.Args)
}

func (s *simulation) revoke() {
	_, err := admin.Post[admin.Revocation](s.t.Context(), s.gateway.Admin(), "/v1/revoke", admin.RevokeRequest{Kind: "agent", Name: bannedAgent})
	s.must(err)
}

// resolve gives each unknown action the outcome that the ledger shows.
func (s *simulation) resolve(unknown []audit.Record) {
	for _, r := range unknown {
		request := admin.ResolveRequest{Outcome: call.NotRun, Force: true}
		if len(effectsOf(recorded(r), s.ledger())) > 0 {
			request.Outcome = call.Done
		}
		_, err := admin.Post[admin.Resolution](s.t.Context(), s.gateway.Admin(), "/v1/calls/"+r.ID+"/resolve", request)
		s.must(err)
	}
}

// approve approves the pending requests that show an action. If the gateway dies, the
// operator does not learn whether that worked.
func (s *simulation) approve(a action) {
	for _, request := range list[approval.Request](s, "/v1/approvals", nil) {
		path := "/v1/approvals/" + request.ID
		shown, err := admin.Get[admin.ApprovalDetail](s.t.Context(), s.gateway.Admin(), path)
		s.must(err)
		if actionOf(shown.Tool, shown.Args) != a {
			continue
		}
		s.try(a, func(g *rig.Gateway) answer {
			_, _ = admin.Post[approval.Request](s.t.Context(), g.Admin(), path+"/approve", admin.DecideRequest{})
			return answer{}
		})
	}
}

// rollBack is an attempt at the undo of the run's one step.
func (s *simulation) rollBack(g *rig.Gateway) answer {
	progress, err := admin.Post[recovery.Progress](s.t.Context(), g.Admin(), "/v1/rollback", admin.RollbackRequest{Run: runID})
	switch {
	case err != nil:
		return answer{}
	case progress.Earlier: // this rollback has made no call, and the one that it names may have only an intent
		return answer{outcome: call.Done}
	case progress.State == recovery.Undone:
		return answer{callID: progress.UndoCall, outcome: call.Done}
	case progress.State == recovery.UndoUnknown && strings.Contains(progress.Detail, "resolve"):
		return answer{callID: progress.UndoCall, outcome: call.Unknown}
	case progress.State == recovery.UndoUnknown:
		return answer{callID: progress.UndoCall, code: call.InProgress, outcome: call.Pending}
	default:
		return answer{callID: progress.UndoCall, outcome: call.NotRun}
	}
}

func (s *simulation) download(path string) string {
	body, err := s.gateway.Admin().Stream(s.t.Context(), http.MethodGet, path, nil)
	s.must(err)
	text, err := io.ReadAll(body)
	s.must(err)
	s.must(body.Close())
	return string(text)
}

func (s *simulation) caseFile() (file recovery.CaseFile) {
	line, _, _ := strings.Cut(s.download("/v1/journal/snapshot?run="+runID), "\n")
	s.must(json.Unmarshal([]byte(line), &file))
	return file
}

// export returns the audit log as text and as records, and the faults that verifying it finds.
func (s *simulation) export() (text string, records []audit.Record, faults []string) {
	text = s.download("/v1/audit/export")
	for line := range strings.Lines(text) {
		var r audit.Record
		s.must(json.Unmarshal([]byte(line), &r))
		records = append(records, r)
	}
	key, err := audit.ParseKey(list[admin.PublicKey](s, "/v1/audit/keys", nil)[0].ID)
	s.must(err)
	report, err := audit.Verify(strings.NewReader(text), []ed25519.PublicKey{key}, false)
	s.must(err)
	return text, records, report.Faults
}
