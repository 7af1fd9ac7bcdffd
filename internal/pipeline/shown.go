package pipeline

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/redact"
)

const (
	// maxTold bounds the arguments in a webhook or a summary, whatever audit.max_payload is.
	maxTold = 16 << 10
	// maxPayments bounds the list of payees and amounts in a part that cannot be shown whole.
	maxPayments = 256 << 10
	// largeShown is the size from which a body waits for its turn to be made ready for an approver.
	largeShown = 256 << 10
)

// showingLarge lets one large body be redacted at a time. Redacting all of a body can take many times its size in memory, and a
// call that asks for approval has given back the room with which it was parsed.
var showingLarge sync.Mutex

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
	content.Args = showWhole(view, contentType, body, paths.Args)
	if c.Body.Upload != nil {
		noteUnshown(&content, fmt.Sprintf("%s, of %d bytes, is larger than requests.max_body, so only a part of it is shown.", theBody, c.Body.Upload.Size))
	} else if why := describeGaps(theBody, content.Args, body); why != "" {
		noteUnshown(&content, why)
	}
	if c.Body.Args != nil {
		body = c.Body.Args
	}
	if content.Shortened {
		content.Payments.Args = view.Payments(string(body), maxPayments)
	}
	if seen.digest != "" {
		// The object was read with the call's headers, and the tool may echo a credential from them.
		showWatched(&content, view.With(c.Credential.Token).Learn(c.Header, "", "", nil, redact.Paths{Headers: paths.Headers}), seen)
	}
	path = view.Path(c.Path)
	if whole := view.With(redact.PathSecrets(c.Path)...).Text(c.Path); whole != path {
		content.WholePath = whole
	}
	return path, content
}

// showWatched puts an object into a request's content, in place of any earlier version of it.
func showWatched(content *approval.Content, view *redact.Redactor, seen watched) {
	paths := seen.tool.Redact.With(config.Paths{Result: redact.Mentioned(seen.tool.Borrowed.Result, seen.body)}).Result
	content.Watched, content.Payments.Watched = showWhole(view, seen.contentType, seen.body, paths), nil
	content.Unshown = slices.DeleteFunc(content.Unshown, func(why string) bool { return strings.HasPrefix(why, theObject) })
	content.Shortened = len(content.Unshown) > 0
	if why := describeGaps(theObject, content.Watched, seen.body); why != "" {
		noteUnshown(content, why)
		content.Payments.Watched = view.Payments(string(seen.body), maxPayments)
	}
	if s := seen.selection; s != nil {
		// A part has lost the names around it, by which it may be a secret. So it is shown only if it
		// comes out the same from the object that is redacted already.
		content.Select, content.Selected = s.String(), jsontext.Value(`"[redacted]"`)
		selected, _ := s.of(seen.body) // it was evaluated when the object was read
		if fromShown, err := s.of(content.Watched); err == nil && bytes.Equal(fromShown, selected) {
			content.Selected = showWhole(view, "application/json", selected, nil)
		}
	}
}

func showWhole(view *redact.Redactor, contentType string, body []byte, paths [][]string) jsontext.Value {
	if len(body) >= largeShown {
		showingLarge.Lock()
		defer showingLarge.Unlock()
	}
	return view.Body(contentType, body, paths, redact.Whole)
}

// The sentences in Content.Unshown begin with these.
const (
	theBody   = "The body"
	theObject = "The watched object"
)

// describeGaps returns a sentence that says what is left out of a part, or "" if only secrets are.
func describeGaps(part string, shown jsontext.Value, whole []byte) string {
	why := redact.Gap(shown)
	if why == "" {
		return ""
	}
	return fmt.Sprintf("%s, of %d bytes, cannot be shown whole, because %s.", part, len(whole), why)
}

func noteUnshown(content *approval.Content, why string) {
	content.Shortened, content.Unshown = true, append(content.Unshown, why+" The gateway does not keep what is left out.")
}

func summaryOf(content approval.Content) string {
	var watched jsontext.Value
	if content.Watched != nil { // the name tells its amount from the call's
		watched = fmt.Appendf(nil, `{"watched":%s}`, []byte(content.Watched))
	}
	return redact.Summary(content.Args, content.Query, watched)
}

// forNotice returns the call's record with the path and the args that a webhook tells approvers of.
func (r *recorder) forNotice() *audit.Call {
	record, view := *r.request(), r.inView((*redact.Redactor).ForNotice)
	record.Path, record.Args = view.Path(r.call.Path), r.argsIn(view)
	return &record
}

// toldArgs returns the redacted arguments for a reader other than the audit log.
func (r *recorder) toldArgs() jsontext.Value {
	if args := r.request().Args; r.uncutArgs == nil && len(args) <= maxTold {
		return args
	}
	return r.argsIn(r.base.WithCredential(r.call.Credential.Token))
}

// argsIn returns the arguments in a view, within maxTold.
func (r *recorder) argsIn(view *redact.Redactor) jsontext.Value {
	if c := r.call; c.Body.Upload != nil && c.Body.Args == nil {
		return r.request().Args
	}
	contentType, body := readable(r.call)
	return view.Body(contentType, body, r.requestPaths(body).Args, maxTold)
}
