package bridge

import (
	"context"
	"net/http"
)

type headerKey struct{}

// WithHeader returns a context with which Serve adds header to each request, such as to name the client's run.
func WithHeader(ctx context.Context, header http.Header) context.Context {
	return context.WithValue(ctx, headerKey{}, header)
}

func headerIn(ctx context.Context) http.Header {
	header, _ := ctx.Value(headerKey{}).(http.Header)
	return header
}
