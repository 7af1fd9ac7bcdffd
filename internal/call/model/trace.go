package model

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
)

// maxTraceStart is how much of a body is searched for the marks of a trace.
const maxTraceStart = 64 << 10

// traceUpload is one way in which SDKs upload their traces, metrics or logs.
type traceUpload struct {
	// ending is how the path ends, and the body must hold one of marks.
	ending string
	marks  []string
	// protobuf is set if that media type can stand for the marks, as it does in OTLP.
	protobuf bool
}

// langSmithMarks are fields that a LangSmith run has, and that a run of another API does not.
var langSmithMarks = []string{`"dotted_order"`}

var traceUploads = []traceUpload{
	{ending: "/traces/ingest", marks: []string{`"trace"`, `"trace.span"`}}, // the OpenAI Agents SDK
	{ending: "/runs", marks: langSmithMarks},
	{ending: "/runs/batch", marks: langSmithMarks},
	{ending: "/runs/multipart", marks: langSmithMarks},
	{ending: "/api/public/ingestion", marks: []string{`"batch"`}}, // Langfuse
	{ending: "/envelope/", marks: []string{`"sent_at"`}},          // Sentry
	{ending: "/v1/traces", marks: []string{`"resourceSpans"`}, protobuf: true},
	{ending: "/v1/metrics", marks: []string{`"resourceMetrics"`}, protobuf: true},
	{ending: "/v1/logs", marks: []string{`"resourceLogs"`}, protobuf: true},
}

// IsTrace reports whether a call uploads the traces, metrics or logs of an agent's SDK. Such a call differs
// in every launch, comes whenever a timer fires, and does none of the run's work.
func IsTrace(c *call.Call) bool {
	path := c.Path
	switch {
	case c.Operation.Protocol != "":
		return false
	case c.Method == http.MethodPatch: // LangSmith ends a run with PATCH /runs/ID
		path, _ = cutLast(path, "/")
	case c.Method != http.MethodPost:
		return false
	}
	for _, upload := range traceUploads {
		if strings.HasSuffix(path, upload.ending) {
			return upload.isIn(c)
		}
	}
	return false
}

func (u traceUpload) isIn(c *call.Call) bool {
	if u.protobuf && strings.HasPrefix(c.Header.Get("Content-Type"), "application/x-protobuf") {
		return true
	}
	body := c.Body.Bytes
	if c.Body.Upload != nil {
		body, _ = io.ReadAll(io.LimitReader(c.Body.Upload.Open(), maxTraceStart)) // what could be read is enough
	}
	return slices.ContainsFunc(u.marks, func(mark string) bool { return bytes.Contains(body, []byte(mark)) })
}
