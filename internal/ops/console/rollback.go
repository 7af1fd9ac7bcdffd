package console

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"net/url"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
)

type rollbackPage struct {
	// Run names the run as the address does, perhaps by its handle. Name is its id as it is shown.
	Run, Name string
	// Steps and Plan are set for a dry run. Plan binds the rollback to the steps that the page shows.
	Steps []recovery.Progress
	Plan  string

	WouldUndo, Undone, Withdrawn, Cancelled, Left int
	// Earlier counts those of Undone that an earlier rollback has undone.
	Earlier int
	// Unrecorded is set if there may be writes that the rollback does not know of.
	Unrecorded, CutShort bool
	// Stops is set if an undo has failed or is in doubt, and holds up the older steps.
	Stops bool
	// Problem is the error that has cut the rollback short, if the API has named it.
	Problem string
}

// follow reads the API's answer to a rollback. It counts each step and passes it to report, and
// then closes the answer.
func (p *rollbackPage) follow(answer io.ReadCloser, report func(recovery.Progress)) {
	defer answer.Close()
	for steps := jsontext.NewDecoder(answer, httpio.Lenient); ; {
		var step recovery.Progress
		if err := json.UnmarshalDecode(steps, &step); err != nil {
			p.CutShort = p.CutShort || !errors.Is(err, io.EOF)
			return
		}
		switch step.State {
		case recovery.CutShort:
			p.CutShort, p.Problem = true, step.Detail
			continue
		case recovery.UndoFailed, recovery.UndoUnknown:
			p.Left, p.Stops = p.Left+1, true
		case recovery.WouldUndo:
			p.WouldUndo++
		case recovery.Undone:
			p.Undone++
			if step.Earlier {
				p.Earlier++
			}
		case recovery.Withdrawn, recovery.WouldWithdraw:
			p.Withdrawn++
		case recovery.Cancelled, recovery.WouldCancel:
			p.Cancelled++
		case recovery.Unrecorded:
			p.Unrecorded = true
		default:
			p.Left++
		}
		report(step)
	}
}

// startRollback starts a rollback that stops when the browser leaves.
func (v *visit) startRollback(request admin.RollbackRequest) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, refusef(http.StatusBadRequest, "the request is not valid: %v", err)
	}
	return v.client.Stream(v.r.Context(), http.MethodPost, "/v1/rollback", body)
}

// runName returns a run's id as the API shows it. It reads only the start of the journal, whose first member
// that is. If there is no journal, it returns the name that it was given.
func (v *visit) runName(run string) string {
	journal, err := v.client.Stream(v.ctx(), http.MethodGet, "/v1/journal?run="+url.QueryEscape(run), nil)
	if err != nil {
		return run
	}
	defer journal.Close()
	for decoder := jsontext.NewDecoder(journal, httpio.Lenient); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return run
		}
		if _, read := decoder.StackIndex(1); decoder.StackPointer() == "/id" && read%2 == 0 {
			return token.String()
		}
	}
}

// planRollback shows a dry run. Only this page has the button for a real rollback, so an operator
// always sees the plan first.
func planRollback(v *visit) error {
	page := rollbackPage{Run: v.r.Form.Get("run")}
	answer, err := v.startRollback(admin.RollbackRequest{Run: page.Run, DryRun: true})
	if err != nil {
		return err
	}
	page.follow(answer, func(step recovery.Progress) { page.Steps = append(page.Steps, step) })
	if page.CutShort {
		return refusef(http.StatusServiceUnavailable, "the dry run was cut short: %s", cmp.Or(page.Problem, "the gateway did not finish it"))
	}
	page.Plan, page.Name = recovery.PlanOf(page.Steps), v.runName(page.Run)
	return show(v, "plan", frame{Title: "Roll back " + page.Name, Section: "runs"}, page)
}

// rollback sends its page a row at a time, as the steps are undone.
func rollback(v *visit) error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	run, form := v.r.Form.Get("run"), v.r.PostForm
	page := rollbackPage{Run: run, Name: cmp.Or(form.Get("name"), run)}
	answer, err := v.startRollback(admin.RollbackRequest{Run: page.Run, Plan: form.Get("plan"), Skip: form["skip"], Reason: reason})
	if refusal, ok := errors.AsType[*admin.Error](err); ok && refusal.Status == http.StatusConflict {
		v.warn("The plan has changed since you read it, so nothing was undone. " +
			"The run is revoked, any approvals that it had open are withdrawn, and its queued calls are cancelled. This is the plan as it stands.")
		return v.done("/rollback?run="+url.QueryEscape(page.Run), "")
	}
	if err != nil {
		return err
	}
	// The frame is read only now, so that its banner has the run's revocation.
	f := v.partialFrame(frame{Title: "Rolling back " + page.Name, Section: "runs"})
	f.Notice = v.takeNotice()
	v.w.Header().Set("X-Accel-Buffering", "no")
	render(v, http.StatusOK, "rollback-start", f, page)
	v.streamReport(&page, answer)
	v.unfinished = page.CutShort
	v.write(execute("rollback-end", view[rollbackPage]{f, page}))
	return nil
}
