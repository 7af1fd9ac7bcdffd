package console

import (
	"cmp"
	"fmt"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/ops/traffic"
	"github.com/toolgw/toolgw/internal/recovery"
	"github.com/toolgw/toolgw/internal/recovery/resume"
)

// callPage shows a call, and explains it in plain sentences. Those sentences quote nothing that
// an agent or a tool wrote, so an operator can trust them.
type callPage struct {
	admin.CallDetail
	// Headline says what the gateway did, and Why says why. Delivery says whether the call
	// reached its tool, and how it ended.
	Headline, Why, Delivery string
}

// explanations holds a headline and a reason for each decision.
var explanations = map[call.Code]struct{ headline, why string }{
	"sent":                   {"Sent to the tool", "Nothing stood in its way."},
	"replayed":               {"Replayed, not sent again", "It was a retry of an action that already had an answer, so the agent got that answer again."},
	"fallback":               {"Answered by a fallback", "Its upstream was failing, so a fallback answered in its place, marked as such."},
	"passed":                 {"Passed on unread", "No upstream is at its host, and the proxy lets other hosts pass."},
	"closed":                 {"A passed connection ended", "Its result has the bytes that went each way."},
	call.Duplicate:           {"Stopped as a duplicate", "It matched an earlier action, whose answer could not be replayed to it."},
	call.InProgress:          {"Stopped as a duplicate", "An identical call was still running, and did not end while this one waited."},
	call.OutcomeUnknown:      {"Stopped as a possible duplicate", "An earlier call of its action may have run. Sending this one could have done it twice."},
	call.Diverged:            {"Refused: its launch left the path", "An earlier launch had made a write that this one has not asked for again. This call could have been that write in other words."},
	call.KeyReused:           {"Refused: its key was reused", "Its idempotency key had already been used for other content."},
	call.KeyRequired:         {"Refused: it had no key", "Its tool takes only calls that carry an idempotency key."},
	call.BadRequest:          {"Refused as not valid", "The gateway could not read it, or could read it in more than one way."},
	call.InvalidArguments:    {"Refused as not valid", "Its arguments did not fit the tool's schema."},
	call.TooLarge:            {"Refused as too large", "It was larger than the gateway accepts."},
	call.NotFound:            {"Refused: no such upstream", "No upstream is mounted at its path."},
	call.Unauthenticated:     {"Refused: not authenticated", "It carried no credential that the gateway accepts."},
	call.Revoked:             {"Refused: access was revoked", "A revocation covered it at the time."},
	call.Denied:              {"Denied", "The policy does not allow it."},
	call.ToolChanged:         {"Refused: its tool has changed", "The tool's definition differed from the pinned one."},
	call.ApprovalPending:     {"Held for approval", "It needed an operator's approval, and had none yet."},
	call.ApprovalDenied:      {"Denied by an operator", "It needed approval, and an operator said no."},
	call.Queued:              {"Queued for the gateway to send", "Its tool was away or said to wait, or an earlier write was still queued."},
	call.Locked:              {"Refused: locked", "Another write held its lock for as long as it could wait."},
	call.LimitExceeded:       {"Refused: over a limit", "It would have gone over a limit."},
	call.LoopDetected:        {"Refused: the agent is in a loop", "Its tool had refused the same write too many times."},
	call.ResultWithheld:      {"Its answer was withheld", "A rule kept the tool's answer from the agent."},
	call.BadResult:           {"Its answer was not valid", "The tool's answer did not fit its schema."},
	call.CredentialRefused:   {"The gateway's credential was refused", "The upstream did not accept it, or its login has ended. The gateway's log says what to renew."},
	call.CircuitOpen:         {"Not sent: the breaker was open", "Its upstream had been failing, or its tool had for this caller or for several."},
	call.UpstreamUnreachable: {"The upstream could not be reached", "The connection to it failed."},
	call.UpstreamTimeout:     {"The upstream did not answer in time", "The gateway gave up waiting for it."},
	call.Unavailable:         {"The gateway could not decide", "Something that it depends on did not answer, or it had no room for the call."},
}

func explainCall(d admin.CallDetail) callPage {
	explanation := explanations[call.Code(d.Decision)]
	page := callPage{CallDetail: d, Headline: cmp.Or(explanation.headline, d.Decision), Why: explanation.why, Delivery: explainDelivery(d)}
	switch {
	case d.Type == audit.TypeIntent:
		page.Headline, page.Why = "No answer is on record", "The gateway recorded that it was about to send this write. It is still running or waiting for verify, or its gateway died."
	case d.Resumed != "" && d.Decision == "replayed":
		page.Why = "An earlier launch of its run had made this call, so the agent got the answer that was kept from then."
	case d.Rule == resume.RuleFenced:
		page.Headline, page.Why = "Refused: its launch was fenced", "A later launch of its agent had taken the run over."
	case d.Decision == string(call.OutcomeUnknown) && d.Attempts > 0:
		page.Headline, page.Why = "Sent, with no clear answer", "The tool's answer was lost, came too late or proved nothing."
	case d.Recovered && d.Attempts > 0:
		page.Headline, page.Why = "Sent, and its result recovered", "The tool gave no clear answer, so the agent got the result that verify or an operator gave."
	case d.Recovered:
		page.Why = "It was a retry of an action whose answer was lost, so the agent got the result that verify or an operator gave."
	case isToolError(d):
		page.Headline, page.Why = "Sent, and its tool answered with an error", "The gateway let it through, and gave the agent that answer."
	}
	if d.Would != "" {
		page.Why = "Its upstream is only observed. Under enforce the decision would have been: " + words(d.Would) + "."
	}
	switch {
	case d.Outcome == recovery.OutcomeUndone:
		page.Headline += "; since undone"
	case isSettled(d):
		page.Headline += "; since settled as " + words(string(d.Outcome))
	}
	if d.Live != "" {
		page.Why += " It got no answer of an earlier launch, because " + d.Live + "."
	}
	if d.Doubtful {
		page.Why += " It may have been meant, though: its agent had the first answer, and made other writes in between."
	}
	if d.Guess != "" {
		page.Why += " The gateway guessed from its name that it goes " + d.Guess + "."
	}
	return page
}

// isToolError reports whether the overview counts a call as a tool's error.
func isToolError(d admin.CallDetail) bool {
	return d.Type == audit.TypeCall && traffic.KindOf(d.Decision, d.Attempts, d.RecordedOutcome) == traffic.ToolError
}

// isSettled reports whether a call's outcome was unknown when it was recorded, and is known now.
func isSettled(d admin.CallDetail) bool {
	wasUnknown := d.RecordedOutcome == call.Unknown || d.Type == audit.TypeIntent
	return wasUnknown && d.Outcome != call.Unknown && d.Outcome != call.Pending
}

// explainDelivery says whether a call reached its tool, and what is known of it now.
func explainDelivery(d admin.CallDetail) string {
	now := map[call.Outcome]string{
		call.Done:              "It succeeded.",
		call.Failed:            "It did not succeed.",
		call.NotRun:            "It did not run.",
		call.Unknown:           "The gateway could not tell whether it ran.",
		recovery.OutcomeUndone: "It ran, but no longer stands.",
	}[d.Outcome]
	switch {
	case d.Type == audit.TypeIntent && isSettled(d):
		return now
	case d.Type == audit.TypeIntent:
		return "It may have reached the tool."
	case d.Decision == string(call.Queued):
		return "This call itself did not run."
	case d.Attempts == 0:
		return "This call did not reach the tool."
	case isSettled(d) && d.SettledBy == "" && (d.Outcome == call.Done || d.Outcome == recovery.OutcomeUndone):
		return "A later call has sent its action again. " + now // this one may well not have run
	case d.Attempts > 1:
		return fmt.Sprintf("The gateway tried %d times. %s", d.Attempts, now)
	default:
		return "The gateway tried once. " + now
	}
}

// meanings explains the states of requests for approval and of a rollback's steps, and the outcomes.
var meanings = map[string]string{
	"approved":  "It is approved, and its call has yet to be sent.",
	"used":      "It was approved, and its call has used the approval.",
	"outdated":  "What it acts on changed before it was sent, so it cannot be used.",
	"expired":   "Nobody decided in time, so it cannot be used.",
	"unclaimed": "It was approved, but its call was not sent in time, so nothing was done under it.",

	"would_undo":     "The rollback would send this undo.",
	"would_withdraw": "The rollback would withdraw this request for approval.",
	"would_cancel":   "The rollback would cancel this queued call.",
	"irreversible":   "The rollback cannot undo this write.",
	"undo_failed":    "The undo did not succeed, so the write stands.",
	"not_reached":    "The rollback stopped at a newer write, so this one stands.",

	"failed":  "The tool answered no.",
	"not_run": "The tool did not carry it out.",
	"unknown": "It may or may not have run.",
	"undone":  "It was carried out, and has been taken back.",
}

func meaning(word string) string { return meanings[word] }
