package pipeline

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/redact"
)

// maxShown bounds the args, and the watched object, that an operator is shown.
const maxShown = 256 << 10

// inView returns the call's redactor in a view that shows payments. A token that the gateway has
// not checked is whatever the agent chose, such as the payee. So it is added last, which keeps it
// from hiding a field that names one, and not at all for a body that has no fields.
func (r *recorder) inView(view func(*redact.Redactor) *redact.Redactor) *redact.Redactor {
	switch c := r.call; {
	case !c.Caller.Anonymous:
		return view(r.base.WithCredential(c.Credential.Token))
	case c.Body.Args == nil && len(c.Body.Bytes) > 0:
		return view(r.base)
	default:
		return view(r.base).With(c.Credential.Token)
	}
}

// shown returns what an approver sees of the call, and of the object that it acts on.
func (r *recorder) shown(seen watched) (path string, content approval.Content) {
	c, view := r.call, r.inView((*redact.Redactor).ForApprover)
	contentType, body := readable(c)
	paths := r.requestPaths(body)
	content.Query = view.Query(c.Query, paths.Query)
	content.Headers = view.Learn(c.Header, c.Query, contentType, body, paths).Header(c.Header, paths.Headers)
	content.Args = view.Body(contentType, body, paths.Args, maxShown)
	if c.Body.Args != nil {
		body = c.Body.Args
	}
	var payments approval.Payments
	ifShortened := func(view *redact.Redactor, shown jsontext.Value, whole []byte) jsontext.Value {
		if !redact.HasGaps(shown) {
			return nil
		}
		content.Shortened = true
		return view.Payments(string(whole), maxShown)
	}
	payments.Query, payments.Args = ifShortened(view, content.Query, []byte(c.Query)), ifShortened(view, content.Args, body)
	if seen.digest != "" {
		// The object was read with the call's headers, and the tool may echo a credential from them.
		echoes := view.With(c.Credential.Token).Learn(c.Header, "", "", nil, redact.Paths{Headers: paths.Headers})
		content.Watched = echoes.Body(seen.contentType, seen.body, r.resultPaths(seen.body), maxShown)
		payments.Watched = ifShortened(echoes, content.Watched, seen.body)
	}
	content.Shortened = content.Shortened || redact.HasGaps(content.Headers) || c.Body.Upload != nil && c.Body.Args == nil
	content.Payments = payments
	return view.Path(c.Path), content
}

// forNotice returns the call's record with the path and the args that a webhook tells approvers of.
func (r *recorder) forNotice() *audit.Call {
	c, record, view := r.call, *r.request(), r.inView((*redact.Redactor).ForNotice)
	record.Path = view.Path(c.Path)
	if c.Body.Upload == nil || c.Body.Args != nil {
		contentType, body := readable(c)
		record.Args = view.Body(contentType, body, r.requestPaths(body).Args, maxRecorded)
	}
	return &record
}
