package console

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strconv"

	"github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
)

// maxSteps is how many of a run's steps one page shows.
const maxSteps = 200

// openLaunches is how many of a run's newest launches are shown unfolded.
const openLaunches = 3

func listRuns(v *visit) error {
	runs, err := list[journal.Head](v, "/v1/runs", url.Values{"cursor": {v.r.Form.Get("cursor")}})
	if err != nil {
		return err
	}
	return show(v, "runs", frame{Title: "Runs", Section: "runs", Live: true}, runs)
}

type runPage struct {
	// ID is the run as it was asked for, and Name is the same with its secrets masked.
	ID, Name                            string
	Steps                               []recovery.JournalStep
	Total, Duplicates, Undoable, Undone int
	Traces                              int
	// Launches are the newest, and Earlier those before them.
	Earlier, Launches []recovery.Launch
	// Next is the first step of the next page, or zero.
	Next int
}

func showRun(v *visit) error {
	id := v.r.Form.Get("id")
	journal, err := admin.Get[recovery.Journal](v.ctx(), v.client, "/v1/journal?run="+url.QueryEscape(id))
	if err != nil {
		return err
	}
	page := runPage{ID: id, Name: journal.ID, Total: len(journal.Steps), Traces: journal.Traces}
	folded := max(len(journal.Launches)-openLaunches, 0)
	page.Earlier, page.Launches = journal.Launches[:folded], journal.Launches[folded:]
	for _, step := range journal.Steps {
		page.Duplicates += step.Duplicates
		switch step.Undo {
		case "possible":
			page.Undoable++
		case "done":
			page.Undone++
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
