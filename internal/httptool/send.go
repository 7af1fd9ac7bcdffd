package httptool

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
)

// Send implements pipeline.Target.
func (x *exchange) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	c := x.call
	header := maps.Clone(c.Header)
	if attempt.Key != "" {
		header[x.tool.KeyHeader] = []string{attempt.Key}
	}
	if attempt.IfMatch != "" {
		header["If-Match"] = []string{attempt.IfMatch}
	}
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()

	progress, stopExtending := x.extendWhileSending(attempt, clock)
	response, err := attempt.Endpoint.Do(clock.Context(), upstream.Request{
		Method: c.Method, Path: x.path, Query: c.Query, Header: header, Body: x.body, Harmless: c.Effect == call.Read,
		Grant: attempt.Grant, From: x.r, Progress: progress,
	})
	stopExtending()
	if err != nil {
		return clock.Failure(err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return clock.Failure(errors.New("the upstream switched protocols unasked"))
	}

	httpio.CleanResponse(response.Header)
	location := x.pointAtMount(response, attempt.Endpoint)
	result := x.classify(response)

	early := call.Answer{Fallback: attempt.Fallback}
	if result.Outcome != call.Done { // done is not known until the answer is whole
		if early.Outcome = result.Outcome; attempt.InDoubt {
			early.Outcome = call.Unknown
		}
	}
	relay := x.newRelay(response, attempt, clock, early)
	relay.faulty = result.Faulty
	err = relay.copy()
	if err != nil {
		result = clock.Failure(err)
	}
	result.Response, result.Reply, result.Relayed = relay.response, relay, relay.live
	result.Delivered = relay.delivered
	result.Response.NotFound = response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone
	if result.Outcome == call.Done && c.Effect != call.Read {
		result.Outcome = outcomeInBody(c, result.Response, x.config.Requests.MaxBody)
	}
	if made, err := route.Split(location); location != "" && err == nil && c.Method == http.MethodPost {
		result.Made = made.String()
	}
	return result
}
