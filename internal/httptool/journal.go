package httptool

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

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
	out := &journalWriter{w: w, callID: c.ID}
	problem := p.DoLocally(r.Context(), c, func() *call.Problem {
		asked := call.TrimName(strings.TrimPrefix(below, "/"))
		c.Run = cmp.Or(c.Caller.Run, asked, c.Run)
		if r.Method != http.MethodGet {
			return httpio.BadRequest(errors.New("a journal can only be read, with GET"))
		}
		if problem := httpio.Admit(r, c, p.Config, &config.Upstream{}); problem != nil {
			return problem
		}
		return runs.ReadJournal(r.Context(), out, c, asked)
	})
	if problem != nil && out.begun {
		panic(http.ErrAbortHandler) // break the connection, or the agent could think that it had the whole journal
	}
	if problem != nil {
		httpio.Refuse(w, r, c, problem)
	}
	return true
}

// journalWriter begins the answer with the first page of a journal. Until then a problem can be given instead.
type journalWriter struct {
	w      http.ResponseWriter
	callID string
	begun  bool
}

func (out *journalWriter) Write(page []byte) (int, error) {
	if !out.begun {
		out.begun = true
		out.w.Header().Set(httpio.CallIDHeader, out.callID)
		out.w.Header().Set("Content-Type", "application/json")
		out.w.Header().Set("Cache-Control", "no-store")
	}
	_ = http.NewResponseController(out.w).SetWriteDeadline(time.Now().Add(httpio.WriteTime)) // not every writer has deadlines
	return out.w.Write(page)
}
