package idempotency

import (
	"maps"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call/forwarded"
)

// ignoredHeaders differ between a call and its retry without changing what is
// asked. A name that ends in "*" is a prefix. The list is published in
// docs/duplicates.md.
var ignoredHeaders = []string{
	// Standard
	"Accept", "Accept-*", "Authorization", "Cache-Control", "Content-Digest", "Content-Encoding",
	"Content-Length", "Content-Md5", "Cookie", "Date", "Digest", "Dnt", "Dpop", "Expect", "Forwarded", "From",
	"Idempotency-Key", "Origin", "Pragma", "Priority", "Referer", "Sec-*", "Signature", "User-Agent", "Via",
	"X-Csrf*", "X-Forwarded-*", "X-Idempotency-Key", "X-Real-Ip", "X-Xsrf*",
	// Tracing
	"B3", "Baggage", "Elastic-Apm-Traceparent", "Langsmith-Trace", "Newrelic", "Sentry-Trace", "Traceparent",
	"Tracestate", "Uber-Trace-Id", "X-Amzn-Trace-Id", "X-B3-*", "X-Cloud-Trace-Context", "X-Datadog-*",
	"X-Ot-Span-Context", "X-Span-Id", "X-Trace-Id",
	// Request ids
	"Cf-Ray", "Client-Request-Id", "Correlation-Id", "Request-Context", "Request-Id", "X-Client-Request-Id",
	"X-Correlation-Id", "X-Ms-Client-Request-Id", "X-Request-Id", "X-Request-Start",
	// SDKs and their retries
	"Amz-Sdk-*", "Retry-Attempt", "X-Amz-Content-Sha256", "X-Amz-Date", "X-Amz-User-Agent", "X-Attempt", "X-Envoy-*",
	"X-Goog-Api-Client", "X-Goog-Date", "X-Ms-Date", "X-Retry-*", "X-Stainless-*", "X-Stripe-Client-*",
}

// significantHeader reports whether a header may change what a call means. A credential does not
// count here, because it is part of the caller.
func significantHeader(name string) bool {
	return !ignoredHeader(name) && !forwarded.IsCredential(name)
}

func ignoredHeader(name string) bool {
	return slices.ContainsFunc(ignoredHeaders, func(ignored string) bool {
		if prefix, ok := strings.CutSuffix(ignored, "*"); ok {
			return strings.HasPrefix(name, prefix)
		}
		return name == ignored
	})
}

// headerValue returns the text by which a header is compared. It drops the parameters of
// Content-Type, since a multipart boundary differs between retries.
func headerValue(name string, values []string) string {
	value := strings.Join(values, ", ")
	if name == "Content-Type" {
		value, _, _ = strings.Cut(value, ";")
		return strings.ToLower(strings.TrimSpace(value))
	}
	return value
}

// differingHeader returns the first header whose digests differ between a and b. It skips those
// for which counts is false, because a record may have been stored under another config.
func differingHeader(a, b map[string]string, counts func(name string) bool) (string, bool) {
	if maps.Equal(a, b) {
		return "", false
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(names)
	for _, name := range names {
		if a[name] != b[name] && counts(name) {
			return name, true
		}
	}
	return "", false
}
