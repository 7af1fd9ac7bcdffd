package httptool

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline"
	"github.com/toolgw/toolgw/internal/upstream"
	"github.com/toolgw/toolgw/internal/wire"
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

	response, sent, err := attempt.Endpoint.Do(clock.Context(), upstream.Request{
		Method: c.Method, Path: x.path, Query: c.Query, Header: header, Body: x.body, Harmless: c.Effect == call.Read,
		Grant: attempt.Grant, From: x.r,
	})
	if err != nil {
		return clock.Failure(err, sent)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK {
		return clock.Failure(errors.New("the upstream switched protocols unasked"), true)
	}

	wire.CleanResponse(response.Header)
	location := x.rewriteLocation(response.Header, attempt.Endpoint)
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
	if relay.live || attempt.Fallback == "" || !result.Faulty {
		x.relay = relay
	}
	if err != nil {
		result = clock.Failure(err, true)
	}
	result.Response, result.Relayed = relay.response, relay.live
	if result.Outcome == call.Done && c.Method == http.MethodPost && c.Effect == call.Write && c.Key == "" {
		result.Made = x.made(location, result.Response)
	}
	return result
}

// rewriteLocation points a Location that leads into the upstream at the mount,
// and returns its path below the mount. The new one names no host, so that a
// replay is right on every replica.
func (x *exchange) rewriteLocation(h http.Header, endpoint *upstream.Endpoint) string {
	if h.Get("Location") == "" {
		return ""
	}
	location, err := endpoint.Resolve(x.path, "").Parse(h.Get("Location"))
	if err != nil || !endpoint.Owns(location) {
		return ""
	}
	path, ok := wire.Below(location.EscapedPath(), endpoint.URL.EscapedPath())
	if !ok {
		return ""
	}
	suffix := url.URL{RawQuery: location.RawQuery, Fragment: location.Fragment}
	// Two slashes at the start would name another host.
	h.Set("Location", "/"+strings.TrimLeft(x.upstream.Mount+path, "/")+suffix.String())
	return path
}
