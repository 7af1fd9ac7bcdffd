package proxy

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/client"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// errorHeader is stored with a body that is a JSON-RPC error, and not a result.
const errorHeader = "Toolgw-Error"

// classify tells the pipeline what a server's reply to a request proves. The pipeline gets only the
// response's result or error, without the id, which differs on each retry.
func classify(req request, reply *client.Reply) call.Result {
	response := &call.Response{Status: reply.Status, Header: http.Header{"Content-Type": reply.Header["Content-Type"]}, Body: reply.Body}
	if m := reply.Response; m != nil {
		response.Header.Set("Content-Type", "application/json")
		response.Body = m.Result
		if m.Error != nil {
			response.Body = m.Error.JSON()
			response.Header.Set(errorHeader, "true")
		}
	}
	if req.inputDigest != "" {
		response.Header.Set(answersHeader, req.inputDigest)
	}
	result := call.Result{Response: response, RetryAfter: httpio.RetryAfter(reply.Header)}
	own := cmp.Or(reply.Original, reply)
	result.Outcome, result.Faulty = outcomeOf(req, own)
	switch {
	case result.Outcome == call.Done && req.is(protocol.CallTool) && bytes.Contains(response.Body, []byte(`"taskId"`)) && begunTask(reply.Result()) != nil:
		result.Outcome, result.Accepted = call.Unknown, true // unless a taskWatcher takes the task up
	case result.Outcome != call.Failed || req.call.Effect == call.Read || !isToolsError(req, own):
	case req.tool.ErrorIsUnknown && own.Response != nil:
		result.Outcome = call.Unknown
	case guess.Inconclusive(errorText(own)):
		result.Outcome, result.Inconclusive = call.Unknown, true
	}

	// A client would drop a bare HTTP error, and the model would never learn what happened. With
	// Err set, the agent gets the gateway's own explanation instead.
	// A redirect that another host makes before it acts is passed on, since the client follows it through the proxy.
	redirected := reply.Status/100 == 3 && (!req.upstream.IsOther() || result.Outcome != call.NotRun)
	if reply.Response == nil && req.is(protocol.CallTool) && (result.Faulty || redirected) {
		result.Err = errors.New("the server answered " + http.StatusText(reply.Status))
	}
	return result
}

// outcomeOf says whether a request took effect, and whether its reply counts against the server.
func outcomeOf(req request, reply *client.Reply) (_ call.Outcome, faulty bool) {
	status, response := reply.Status, reply.Response
	switch class := status / 100; {
	case status == http.StatusMovedPermanently, status == http.StatusTemporaryRedirect, status == http.StatusPermanentRedirect:
		return call.NotRun, false
	case class == 4 && response != nil && response.Code() == protocol.InternalError && response.Answers(req.message.ID):
		return call.Unknown, false // the server had begun on the request, whatever the status says
	case class == 4:
		return call.Failed, false
	case slices.Contains(req.tool.NotRunOn, status):
		return call.NotRun, true
	case class != 2:
		return call.Unknown, true
	case response == nil:
		return call.Done, false
	case response.Error != nil:
		return outcomeOfError(response.Code(), req.call.Effect)
	}
	switch result := reply.Result(); {
	case result == nil:
		return call.Unknown, true
	case result.Text("resultType") == "input_required":
		// The agent sends the same call again with its answers, so the action must be free for that.
		return call.NotRun, false
	case result.Bool("isError"):
		return call.Failed, false
	default:
		return call.Done, false
	}
}

// isToolsError reports whether a refusal may be the tool's own. It is not if it is about the
// session, the credential or the way in which the request travelled.
func isToolsError(req request, reply *client.Reply) bool {
	switch response := reply.Response; {
	case reply.Status/100 == 2:
		return true
	case !httpio.MayReportFailure(reply.Status):
		return false
	case response == nil:
		return true
	default:
		return response.Answers(req.message.ID) &&
			!slices.Contains([]int{protocol.HeaderMismatch, protocol.MissingCapability, protocol.UnsupportedVersion}, response.Code())
	}
}

// errorText returns what a refusal says, in any of its forms.
func errorText(reply *client.Reply) string {
	switch response := reply.Response; {
	case response == nil:
		return string(reply.Body)
	case response.Error != nil:
		return response.Error.Text("message") + " " + string(response.Error.Get("data"))
	default:
		return resultText(response.Result)
	}
}

func outcomeOfError(code int, effect call.Effect) (_ call.Outcome, faulty bool) {
	switch {
	case code == protocol.InternalError:
		return call.Unknown, true
	case comesBeforeActing(code), effect == call.Read:
		return call.Failed, false
	default:
		return call.Unknown, false
	}
}

// comesBeforeActing reports whether servers give a JSON-RPC error only before they act on a
// request. Any other error may have come after the tool did its work.
func comesBeforeActing(code int) bool {
	return protocol.TurnsDown(code) || slices.Contains([]int{
		protocol.ResourceNotFound, protocol.HeaderMismatch, protocol.MissingCapability, protocol.UnsupportedVersion, protocol.URLElicitation,
	}, code)
}
