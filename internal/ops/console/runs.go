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
	Steps                     []recovery.JournalStep
	Total, Duplicates, Traces int
	// These count the steps by the state of their undo.
	Undoable, Undone, UndoFailed, UndoUnknown int
	// Launches are the newest, and Earlier those before them.
	Earlier, Launches []recovery.Launch
	// Next is the first step of the next page, or zero.
	Next int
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
	journal, err := admin.Get[recovery.Journal](v.ctx(), v.client, "/v1/journal?run="+url.QueryEscape(id))
	if err != nil {
		return failSearch(v, "runs", frame{Title: "Runs", Section: "runs"}, id, err)
	}
	page := runPage{ID: cmp.Or(journal.Handle, id), Name: journal.ID, Status: journal.RunStatus, Total: len(journal.Steps), Traces: journal.Traces}
	folded := max(len(journal.Launches)-openLaunches, 0)
	page.Earlier, page.Launches = journal.Launches[:folded], journal.Launches[folded:]
	for _, step := range journal.Steps {
		page.Duplicates += step.Duplicates
		switch step.Undo {
		case recovery.MarkPossible:
			page.Undoable++
		case recovery.MarkDone:
			page.Undone++
		case recovery.MarkFailed:
			page.UndoFailed++
		case recovery.MarkUnknown:
			page.UndoUnknown++
		}
	}
	from, _ := strconv.Atoi(v.r.Form.Get("from")) // anything but a number means the first step
	from = min(max(from, 0), page.Total)
	page.Steps = journal.Steps[from:]
	if len(page.Steps) > maxSteps {
		page.Steps, page.Next = page.Steps[:maxSteps], from+maxSteps
	}
	return show(v, "run", frame{Title: "Run " + journal.ID, Section: "runs"}, page)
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
