package upstream

import (
	"cmp"
	"context"
	"net/http"
)

// callHandler sends a request to an upstream that is a Go handler in this process. from is the
// agent's request, or nil for a side call.
func callHandler(handler http.RoundTripper, r, from *http.Request) (*http.Response, error) {
	if r.Context().Err() != nil {
		// A resend is safe, because the handler has not been called. Once it has been, no
		// failure proves that it did nothing.
		return nil, NotSent(context.Cause(r.Context()))
	}
	if from == nil {
		// Handlers that guard against DNS rebinding accept this name.
		from = &http.Request{Host: "localhost"}
	}
	r.Host, r.RemoteAddr, r.TLS = cmp.Or(r.Host, from.Host), from.RemoteAddr, from.TLS
	return handler.RoundTrip(r)
}
