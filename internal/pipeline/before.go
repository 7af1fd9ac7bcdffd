package pipeline

import (
	"context"
	"net/http"
	"time"
	"unicode/utf8"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/redact"
)

// reading is what undo.before found just before an action was first sent. It is kept in the action's
// receipt, so whoever settles the action can fill in its undo.
type reading struct {
	Body []byte `json:"body,omitempty"`
	// Failed says why there is no Body. It becomes the reason why the action cannot be undone.
	Failed string `json:"failed,omitempty"`
	// At is when the answer had come, on the store's clock in Unix microseconds.
	At int64 `json:"at"`
}

// readsBefore reports whether a call is a write whose undo needs the object as it was before.
func readsBefore(access *access) bool {
	undo := access.tool.Undo
	return undo != nil && undo.Before != nil && access.call.Effect != call.Read
}

// beforeReader makes the side call of undo.before.
type beforeReader struct {
	maxStored int64
	redactor  *redact.Redactor
	storeTime func(time.Time) int64
	send      func(context.Context, sideCall) sideResult
}

func newBeforeReader(p *Pipeline) beforeReader {
	return beforeReader{p.Config.Requests.MaxStored, p.Redactor, p.Audit.StoreTime, p.sendSide}
}

// attach adds the reading to the receipt of a write that has passed its gates. The claim is still a
// reservation then, so the store has the reading before the write is sent.
//
// A resend keeps the first reading, because the object may already show the write. A read that fails
// does not stop the write, which then cannot be undone.
func (r beforeReader) attach(ctx context.Context, access *access, held *holds) {
	if !readsBefore(access) || held.isResend() {
		return
	}
	// A write goes on if its agent hangs up, so the read must too. Its retries share one time-out.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), access.tool.Timeout)
	defer cancel()
	held.receipt.Before = new(r.read(ctx, access, held))
	held.receipt.Before.At = r.storeTime(time.Now())
	held.claim.Attach(held.receipt.encode())
	// An idempotent write whose outcome is unknown is usually forgotten. This one has the only copy of the earlier state.
	held.claim.List()
	access.noteWait(true)
}

// read asks in the gateway's name, as the undo will. The agent's own headers could select another view of the object.
func (r beforeReader) read(ctx context.Context, access *access, held *holds) reading {
	c, kept := access.call, held.receipt.Call
	request, err := access.tool.Undo.Before.Fill(kept.call(), access.tool, kept.Owner, kept.variables())
	if err != nil {
		return reading{Failed: "its undo.before could not be filled in: " + r.redactor.Short(err.Error())}
	}
	answer := r.send(ctx, sideCall{kind: call.Before, request: request, about: held.action, run: c.Run, forDelivery: access.rec.delivery != nil}).answer
	if answer.Problem == nil && answer.Response.NotFound {
		return reading{Failed: "its undo.before found no such object, so there is no earlier state to go back to"}
	}
	body, why := r.object(answer)
	if why != "" {
		return reading{Failed: "its undo.before could not read the earlier state: " + why}
	}
	return reading{Body: body}
}

// object returns the body of an answer that is the whole object, or else says why it is not.
func (r beforeReader) object(answer call.Answer) (body []byte, why string) {
	response := answer.Response
	if answer.Problem != nil || answer.Outcome != call.Done || response.Status/100 != 2 ||
		response.Status == http.StatusAccepted || response.Status == http.StatusPartialContent {
		return nil, Explain(answer)
	}
	body, err := decoded(response, r.maxStored)
	switch {
	case err != nil, response.Partial, int64(len(body)) > r.maxStored:
		return nil, "the answer is larger than requests.max_stored, or cannot be decoded"
	case garbled(response, body), !utf8.Valid(body):
		return nil, "the answer is empty, a web page, broken JSON or not text"
	}
	return body, ""
}

// missing says why there is no object to fill an undo in from, or returns "". The reading is nil for an
// action that was sent under a config with no undo.before.
func (r *reading) missing() string {
	if r == nil {
		return "its tool had no undo.before when it was sent"
	}
	return r.Failed
}

// time returns At, or zero for no reading.
func (r *reading) time() int64 {
	if r == nil {
		return 0
	}
	return r.At
}

// carriesMask reports whether a side call was filled in with a value that the gateway has masked.
func carriesMask(side *call.Side) bool {
	return partWithMask(&call.Call{Path: side.Path, Query: side.Query, Header: side.Added, Body: call.JSONBody(side.Body)}) != ""
}
