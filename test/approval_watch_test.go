package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/test/rig"
)

// versionedDraft serves a draft with an ETag, and counts the times that it is sent.
type versionedDraft struct {
	version, sent atomic.Int32
	// editAfterRead makes the next read the last of its version.
	editAfterRead atomic.Bool
}

func (d *versionedDraft) serve(w http.ResponseWriter, r *http.Request, entry rig.Request) {
	version := d.version.Load()
	etag := fmt.Sprintf(`"v%d"`, version)
	switch match := r.Header.Get("If-Match"); {
	case r.Method == http.MethodGet:
		if d.editAfterRead.Swap(false) {
			d.version.Add(1)
		}
		w.Header().Set("Etag", etag)
		rig.JSON(200, fmt.Sprintf(`{"text":"version %d","read_by":%q}`, version, r.Header.Get("X-Api-Key")))(w, r, entry)
	case match != "" && match != etag:
		w.WriteHeader(http.StatusPreconditionFailed)
	default:
		d.sent.Add(1)
		rig.Created(w, r, entry)
	}
}

func wantNoSecret(t *testing.T, what, text string, secrets ...string) {
	t.Helper()
	for _, secret := range secrets {
		if strings.Contains(text, secret) {
			t.Errorf("%s holds %q: %.600s", what, secret, text)
		}
	}
}

func approvalOfDrafts(fixture *rig.Fixture) {
	scenario := func(name string, run func(*rig.Scenario, *versionedDraft), sent int32) {
		fixture.Scenario("draft", name, func(s *rig.Scenario) {
			draft := &versionedDraft{}
			s.Answer(draft.serve)
			run(s, draft)
			rig.Equal(s.T, "the times that the draft was sent", draft.sent.Load(), sent)
		})
	}
	scenario("a draft that changed is asked for anew", func(s *rig.Scenario, draft *versionedDraft) {
		id := approveCall(s.Gateway, s.Post(`{}`))
		draft.version.Add(1)
		next := wantAskedAnew(s.T, s.Post(`{}`), id)
		shown := shownApproval(s.Gateway, next)
		wantText(s.T, "the draft", string(shown.Watched), "version 1")
		wantText(s.T, "the draft before", string(shown.WatchedBefore), "version 0")
		rig.Equal(s.T, "the first request", shownApproval(s.Gateway, id).State, approval.Outdated)
		s.Run("approvals", "approve", next)
		first := s.Post(`{}`).WantFresh(201)
		draft.version.Add(1)
		s.Post(`{}`).WantReplayOf(first)
	}, 1)
	scenario("If-Match catches a change after the last read", func(s *rig.Scenario, draft *versionedDraft) {
		id := approveCall(s.Gateway, s.Post(`{}`))
		draft.editAfterRead.Store(true)
		s.Post(`{}`).WantFresh(412)
		wantAskedAnew(s.T, s.Post(`{}`), id)
	}, 0)
	scenario("the operator sees no secret", func(s *rig.Scenario, _ *versionedDraft) {
		id := askedFor(s.Post(`{"to":"ann","password":"swordfish-1234"}`, "X-Api-Key: forwarded-to-the-tool"))
		shown := s.Run("approvals", "show", id)
		wantText(s.T, "the request", shown, "ann", "version 0")
		wantNoSecret(s.T, "the request", shown, "swordfish-1234", "forwarded-to-the-tool")
	}, 0)

}
