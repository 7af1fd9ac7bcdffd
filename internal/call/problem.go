package call

import (
	"fmt"
	"net/http"
	"time"
)

// Code names a kind of problem. Codes are part of the wire format.
type Code string

// The problem codes.
const (
	BadRequest          Code = "bad_request"
	KeyRequired         Code = "key_required"
	Unauthenticated     Code = "unauthenticated"
	Revoked             Code = "revoked"
	Denied              Code = "denied"
	ApprovalDenied      Code = "approval_denied"
	ResultWithheld      Code = "result_withheld"
	ToolChanged         Code = "tool_changed"
	NotFound            Code = "not_found"
	InProgress          Code = "in_progress"
	OutcomeUnknown      Code = "outcome_unknown"
	Duplicate           Code = "duplicate"
	Locked              Code = "locked"
	Diverged            Code = "diverged"
	Queued              Code = "queued"
	TooLarge            Code = "too_large"
	KeyReused           Code = "key_reused"
	InvalidArguments    Code = "invalid_arguments"
	ApprovalPending     Code = "approval_pending"
	LimitExceeded       Code = "limit_exceeded"
	LoopDetected        Code = "loop_detected"
	UpstreamUnreachable Code = "upstream_unreachable"
	UpstreamTimeout     Code = "upstream_timeout"
	CredentialRefused   Code = "credential_refused"
	BadResult           Code = "bad_result"
	CircuitOpen         Code = "circuit_open"
	Unavailable         Code = "unavailable"
)

// Next tells the agent what to do about a problem.
type Next string

// The next steps.
const (
	Retry    Next = "retry"
	Wait     Next = "wait"
	Fix      Next = "fix"
	Stop     Next = "stop"
	AskHuman Next = "ask_human"
)

var kinds = map[Code]struct {
	status int
	title  string
	next   Next
}{
	BadRequest:          {http.StatusBadRequest, "The request is not valid", Fix},
	KeyRequired:         {http.StatusBadRequest, "An idempotency key is required", Fix},
	Unauthenticated:     {http.StatusUnauthorized, "The caller is not authenticated", Fix},
	Revoked:             {http.StatusForbidden, "Access was revoked", Stop},
	Denied:              {http.StatusForbidden, "The call is not allowed", Stop},
	ApprovalDenied:      {http.StatusForbidden, "An operator denied the call", Stop},
	ResultWithheld:      {http.StatusForbidden, "The tool's answer was withheld", Stop},
	ToolChanged:         {http.StatusForbidden, "The tool's definition has changed", AskHuman},
	NotFound:            {http.StatusNotFound, "There is no such upstream", Fix},
	InProgress:          {http.StatusConflict, "The action is still running", Wait},
	OutcomeUnknown:      {http.StatusConflict, "The outcome is unknown", AskHuman},
	Duplicate:           {http.StatusConflict, "The action was not done again", Stop},
	Locked:              {http.StatusConflict, "Another write holds the lock", Wait},
	Diverged:            {http.StatusConflict, "An earlier launch has made other writes", AskHuman},
	Queued:              {http.StatusConflict, "The write is queued", Wait},
	TooLarge:            {http.StatusRequestEntityTooLarge, "The request or its result is too large", Fix},
	KeyReused:           {http.StatusUnprocessableEntity, "The key belongs to other content", Fix},
	InvalidArguments:    {http.StatusUnprocessableEntity, "The arguments are not valid", Fix},
	ApprovalPending:     {http.StatusPreconditionRequired, "The call waits for approval", Wait},
	LimitExceeded:       {http.StatusTooManyRequests, "A limit is reached", Wait},
	LoopDetected:        {http.StatusTooManyRequests, "The same call keeps failing", Fix},
	UpstreamUnreachable: {http.StatusBadGateway, "The tool could not be reached", Retry},
	UpstreamTimeout:     {http.StatusGatewayTimeout, "The tool did not answer in time", Retry},
	CredentialRefused:   {http.StatusBadGateway, "The tool refused the gateway's credential", AskHuman},
	BadResult:           {http.StatusBadGateway, "The tool's answer is not valid", AskHuman},
	CircuitOpen:         {http.StatusServiceUnavailable, "The tool is failing", Wait},
	Unavailable:         {http.StatusServiceUnavailable, "The gateway cannot decide right now", Wait},
}

// Exists reports whether c is one of the problem codes.
func (c Code) Exists() bool { return kinds[c].status != 0 }

// Problem is an answer of the gateway's own.
type Problem struct {
	Code   Code
	Status int
	// Detail is written for a model: whether the thing happened, and what to do
	// now.
	Detail      string
	Outcome     Outcome
	Next        Next
	RetryAfter  time.Duration
	DuplicateOf string
	ApprovalID  string
	DeliveryID  string
	// Result is the tool's own answer that the problem is about, such as the first result of a
	// duplicate. The agent gets all of it, while Detail quotes only its start.
	Result *Response
	// Unrecorded is an end of Detail that is for the agent alone, and is left out of the audit log.
	Unrecorded string
	// Rule names the part of the policy that decided.
	Rule string
	// Cause is for the audit log, after redaction. The agent never sees it.
	Cause error
}

// Refuse returns a problem with its code's usual status and next step, for a
// call that did not run.
func Refuse(code Code, detail string) *Problem {
	kind := kinds[code]
	p := &Problem{Code: code, Status: kind.status, Detail: detail, Outcome: NotRun, Next: kind.next}
	if p.Next == Wait {
		p.RetryAfter = time.Second
	}
	return p
}

// Refusef is Refuse with a formatted detail.
func Refusef(code Code, format string, args ...any) *Problem {
	return Refuse(code, fmt.Sprintf(format, args...))
}

// CannotAsk returns the problem of a call that was refused because something
// that has to agree, such as "the store", did not answer.
func CannotAsk(whom string, cause error) *Problem {
	p := Refusef(Unavailable, "This call was not sent, because the gateway got no answer from %s. "+
		"Wait a moment and send the same call again.", whom)
	p.Cause = cause
	return p
}

// CannotEvaluate returns the problem of a call on which part of the policy, such as "the
// rule no-deletes", failed to evaluate.
func CannotEvaluate(what string, why error) *Problem {
	p := Refusef(Denied, "This call was not sent, because %s could not be evaluated on it: %v. "+
		"If an argument is missing or of the wrong type, correct it.", what, why)
	p.Next = Fix
	return p
}

// Title is the same for every problem with one code.
func (p *Problem) Title() string { return kinds[p.Code].title }
