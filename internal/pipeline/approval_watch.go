package pipeline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// watcher reads the object that an approval is bound to, such as the draft that a call would send.
type watcher struct {
	access *access
	// owner names the caller in whose session the object is read.
	owner   string
	maxBody int64
	send    func(context.Context, sideCall) sideResult
}

// watched is an object as it was read. It is zero for a tool with no approval.watch.
type watched struct {
	digest, etag string
	contentType  string
	body         []byte
}

// read reads the object with the agent's credentials, because it is the agent's object.
func (w watcher) read(ctx context.Context) (watched, *call.Problem) {
	c, tool := w.access.call, w.access.tool
	if tool.Approval.Watch == nil {
		return watched{}, nil
	}
	request, err := tool.Approval.Watch.Fill(c, tool, w.owner, w.access.admission.variables)
	if err != nil {
		return watched{}, call.CannotEvaluate("its tool's approval.watch", err)
	}
	answer := w.send(ctx, sideCall{kind: call.Watch, request: request, about: c.ID, run: c.Run, as: c}).answer
	w.access.noteWait(true)

	response := answer.Response
	if answer.Problem != nil || answer.Outcome != call.Done || response.Status/100 != 2 || response.Partial {
		return watched{}, cannotWatch(answer)
	}
	body, err := decoded(response, w.maxBody)
	if err != nil {
		return watched{}, cannotWatch(answer)
	}
	sum := sha256.Sum256(body)
	seen := watched{digest: hex.EncodeToString(sum[:]), contentType: response.Header.Get("Content-Type"), body: body}
	if etag := response.Header.Get("Etag"); !strings.HasPrefix(etag, "W/") { // If-Match never matches a weak ETag
		seen.etag = etag
	}
	return seen, nil
}

// cannotWatch tells the agent to wait if the tool failed, and to correct the call if the tool refused.
func cannotWatch(answer call.Answer) *call.Problem {
	p := call.Refusef(call.Unavailable, "This call was not sent. It needs approval, and what it acts on could not be read: %s.", Explain(answer))
	if answer.Problem == nil && answer.Response.Status < 500 {
		p = call.Refuse(call.Denied, p.Detail)
		p.Next = call.Fix
	}
	return p
}
