package httptool

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/recovery"
)

// journalPath serves the journal of the agent's own run, and journalPath/ID that of the run ID.
const journalPath = "/_toolgw/run"

// ServeJournal answers an agent's request for a run's journal, and reports whether
// it was one.
func ServeJournal(w http.ResponseWriter, r *http.Request, p *pipeline.Pipeline, runs *recovery.Runs) bool {
	below, ok := httpio.Below(r.URL.Path, journalPath)
	if !ok {
		return false
	}
	c := httpio.NewCall(r, nil, r.URL.EscapedPath())
	var journal *recovery.Journal
	problem := p.DoLocally(r.Context(), c, func() (problem *call.Problem) {
		asked := call.TrimName(strings.TrimPrefix(below, "/"))
		c.Run = cmp.Or(c.Caller.Run, asked, c.Run)
		if r.Method != http.MethodGet {
			return httpio.BadRequest(errors.New("a journal can only be read, with GET"))
		}
		if problem := httpio.Admit(r, c, p.Config, &config.Upstream{}); problem != nil {
			return problem
		}
		journal, problem = runs.ReadJournal(r.Context(), c, asked)
		return problem
	})
	if problem != nil {
		httpio.Refuse(w, r, c, problem)
		return true
	}
	w.Header().Set(httpio.CallIDHeader, c.ID)
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(httpio.WriteTime))
	_ = json.MarshalWrite(w, journal, httpio.Lenient) // fails only if the agent has left
	return true
}
