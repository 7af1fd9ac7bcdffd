package console

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/redact"
)

// maxSteps is how many of a run's steps one page shows.
const maxSteps = 200

// openLaunches is how many of a run's newest launches are shown unfolded.
const openLaunches = 3

func listRuns(v *visit) error {
	runs, err := list[recovery.Run](v, "/v1/runs", url.Values{"cursor": {v.r.Form.Get("cursor")}})
	if err != nil {
		return err
	}
	return show(v, "runs", frame{Title: "Runs", Section: "runs", Live: true}, runs)
}

type runPage struct {
	// ID names the run in links, and Name is its id with its secrets masked.
	ID, Name                  string
	Status                    recovery.RunStatus
	Steps                     []runStep
	Total, Duplicates, Traces int
	// These count the steps by the state of their undo.
	Undoable, Undone, UndoFailed, UndoUnknown int
	// Launches are the newest, and Earlier those before them.
	Earlier, Launches []recovery.Launch
	// Next is the first step of the next page, or zero.
	Next int
	// from is the first step of this page.
	from int
}

// runStep is a step with a summary in place of its arguments and its result.
type runStep struct {
	recovery.JournalStep
	Summary string
}

// add counts the run's next step, and keeps it if it is on this page.
func (p *runPage) add(step recovery.JournalStep) {
	p.Duplicates += step.Duplicates
	switch step.Undo {
	case recovery.MarkPossible:
		p.Undoable++
	case recovery.MarkDone:
		p.Undone++
	case recovery.MarkFailed:
		p.UndoFailed++
	case recovery.MarkUnknown:
		p.UndoUnknown++
	}
	switch {
	case p.Total < p.from:
	case len(p.Steps) < maxSteps:
		summary := redact.Summary(step.Args, step.Query)
		step.Args, step.Query, step.Result = nil, nil, nil
		p.Steps = append(p.Steps, runStep{step, summary})
	case p.Next == 0:
		p.Next = p.Total
	}
	p.Total++
}

// runOfCall returns the address of a run's page, for a row that has a call's id but no handle.
func runOfCall(run, callID string) string {
	if redact.Altered([]byte(run)) {
		return "/calls/" + url.PathEscape(callID) + "/run"
	}
	return "/run?id=" + url.QueryEscape(run)
}

// openRunOfCall leads to the page of a call's run.
func openRunOfCall(v *visit) error {
	detail, err := find[admin.CallDetail](v, "/v1/calls/")
	if err != nil {
		return err
	}
	v.redirect("/run?id=" + url.QueryEscape(cmp.Or(detail.RunHandle, detail.Run)))
	return nil
}

func showRun(v *visit) error {
	id := v.r.Form.Get("id")
	from, _ := strconv.Atoi(v.r.Form.Get("from")) // anything but a number means the first step
	page := runPage{from: max(from, 0)}
	journal, err := v.readJournal(id, page.add)
	if err != nil {
		return failSearch(v, "runs", frame{Title: "Runs", Section: "runs"}, id, err)
	}
	page.ID, page.Name, page.Status, page.Traces = cmp.Or(journal.Handle, id), journal.ID, journal.RunStatus, journal.Traces
	folded := max(len(journal.Launches)-openLaunches, 0)
	page.Earlier, page.Launches = journal.Launches[:folded], journal.Launches[folded:]
	return show(v, "run", frame{Title: "Run " + journal.ID, Section: "runs"}, page)
}

// readJournal returns a run's journal without its steps, which it passes to add one at a time. A long run
// with large results may not fit into memory.
func (v *visit) readJournal(run string, add func(recovery.JournalStep)) (journal recovery.Journal, _ error) {
	answer, err := v.client.Stream(v.ctx(), http.MethodGet, "/v1/journal?run="+url.QueryEscape(run), nil)
	if err != nil {
		return journal, err
	}
	defer answer.Close()
	eachStep := json.UnmarshalFromFunc(func(decoder *jsontext.Decoder, _ *[]recovery.JournalStep) error {
		if _, err := decoder.ReadToken(); err != nil {
			return err
		}
		for decoder.PeekKind() != ']' {
			var step recovery.JournalStep
			if err := json.UnmarshalDecode(decoder, &step); err != nil {
				return err
			}
			add(step)
		}
		_, err := decoder.ReadToken()
		return err
	})
	if err := json.UnmarshalRead(answer, &journal, httpio.Lenient, json.WithUnmarshalers(eachStep)); err != nil {
		return journal, fmt.Errorf("the run's journal was cut short: %w", err)
	}
	return journal, nil
}

// downloadCaseFile passes on a run's case file. A browser cannot fetch it from the API, which takes no cookie.
func downloadCaseFile(v *visit) error {
	id := v.r.Form.Get("id")
	file, err := v.client.Stream(v.ctx(), http.MethodGet, "/v1/journal/snapshot?run="+url.QueryEscape(id), nil)
	if err != nil {
		return err
	}
	defer file.Close()
	name := fmt.Sprintf("run-%.80s.jsonl", notInFileName.ReplaceAllString(v.console.redactor.Text(id), "_"))
	v.w.Header().Set("Content-Type", "application/x-ndjson")
	v.w.Header().Set("Content-Disposition", `attachment; filename="`+name+`"`)
	for part := make([]byte, writeSize); ; {
		n, err := file.Read(part)
		v.write(part[:n])
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			panic(http.ErrAbortHandler) // break the connection, or the browser would think it had the whole file
		}
	}
}

var notInFileName = regexp.MustCompile(`[^\w.-]+`)
