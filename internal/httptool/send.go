package httptool

import (
	"context"
	"errors"
	"maps"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/spool"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
	"github.com/toolgw/toolgw/internal/upstream"
)

// sender sends one call to its upstream.
type sender struct {
	limits *config.Requests
	call   *call.Call
	tool   *config.Tool
	// path and body are forwarded exactly as they came.
	path  string
	body  *spool.Body
	links linkRewriter
	// from and agent are nil for a side call.
	from  *http.Request
	agent *responder
	watch *mcpWatch
}

// Send implements pipeline.Sender.
func (s *sender) Send(ctx context.Context, attempt pipeline.Attempt) call.Result {
	clock := upstream.StartClock(ctx, attempt.Deadline)
	defer clock.Stop()

	request := s.request(attempt)
	var stopExtending func()
	request.Progress, stopExtending = s.extendWhileSending(attempt, clock)
	response, err := s.watch.send(clock.Context(), func(ctx context.Context) (*http.Response, error) {
		return attempt.Endpoint.Do(ctx, request)
	})
	stopExtending()
	if err != nil {
		return clock.Failure(err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return clock.Failure(errors.New("the upstream switched protocols unasked"))
	}
	if s.isUntimed() {
		clock.Await(attempt.Agent, s.tool.Timeout)
	}
	return s.receive(response, attempt, clock)
}

// isUntimed reports whether the call may take as long as its agent waits.
func (s *sender) isUntimed() bool { return s.agent != nil && s.tool.Untimed() }

func (s *sender) request(attempt pipeline.Attempt) upstream.Request {
	c := s.call
	header := maps.Clone(c.Header)
	if attempt.Key != "" {
		header[s.tool.KeyHeader] = []string{attempt.Key}
	}
	if attempt.IfMatch != "" {
		header["If-Match"] = []string{attempt.IfMatch}
	}
	return upstream.Request{
		Method: c.Method, Path: s.path, Query: c.Query, Header: header, Body: s.body,
		Harmless: attempt.Harmless, Grant: attempt.Grant, From: s.from,
	}
}

// receive reads the upstream's answer to its end, and says what it proves.
func (s *sender) receive(response *http.Response, attempt pipeline.Attempt, clock *upstream.Clock) call.Result {
	c := s.call
	httpio.CleanResponse(response.Header)
	location := s.links.pointAtMount(response, attempt.Endpoint)
	result := outcomeOfStatus(response, s.tool)

	relay := s.newRelay(response, attempt, clock, result)
	if err := relay.copy(); err != nil {
		result = clock.Failure(err)
	}
	limit.RoomIn(clock.Context()).AwaitJudging(relay.response)
	result.Response, result.Tail, result.Reply = relay.response, relay.tail, relay
	result.Relayed, result.Delivered = relay.live, relay.delivered
	result.Response.NotFound = response.StatusCode == http.StatusNotFound || response.StatusCode == http.StatusGone
	if c.Effect != call.Read {
		result = withOutcomeInBody(c, result, s.limits.MaxBody)
	}
	if made, err := route.Split(location); location != "" && err == nil && c.Method == http.MethodPost {
		result.Made = made.String()
	}
	return result
}
