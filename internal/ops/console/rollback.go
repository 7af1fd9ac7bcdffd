package console

import (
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
	Run string
	// Steps and Plan are set for a dry run. Plan binds the rollback to the steps that the page shows.
	Steps []recovery.Progress
	Plan  string

	WouldUndo, Undone, Withdrawn, Cancelled, Left int
	// Unrecorded is set if there may be writes that the rollback does not know of.
	Unrecorded, CutShort bool
}

// follow reads the API's answer to a rollback. It counts each step and passes it to report, and
// then closes the answer.
func (p *rollbackPage) follow(answer io.ReadCloser, report func(recovery.Progress)) {
	defer answer.Close()
	for steps := jsontext.NewDecoder(answer, httpio.Lenient); ; {
		var step recovery.Progress
		if err := json.UnmarshalDecode(steps, &step); err != nil {
			p.CutShort = !errors.Is(err, io.EOF)
			return
		}
		switch step.State {
		case recovery.WouldUndo:
			p.WouldUndo++
		case recovery.Undone:
			p.Undone++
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
		return errors.New("the answer was cut short")
	}
	page.Plan = recovery.PlanOf(page.Steps)
	return show(v, "plan", frame{Title: "Roll back " + page.Run, Section: "runs"}, page)
}

// rollback sends its page a row at a time, as the steps are undone.
func rollback(v *visit) error {
	reason, err := v.reason()
	if err != nil {
		return err
	}
	page, form := rollbackPage{Run: v.r.Form.Get("run")}, v.r.PostForm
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
	f := v.partialFrame(frame{Title: "Rolling back " + page.Run, Section: "runs"})
	f.Notice = v.takeNotice()
	v.w.Header().Set("X-Accel-Buffering", "no")
	render(v, http.StatusOK, "rollback-start", f, page)
	page.follow(answer, func(step recovery.Progress) { v.write(execute("rollback-step", step)) })
	v.unfinished = page.CutShort
	v.write(execute("rollback-end", view[rollbackPage]{f, page}))
	return nil
}
