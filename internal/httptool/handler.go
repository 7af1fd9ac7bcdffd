// Package httptool adapts plain HTTP to the pipeline: a request in, a request
// out, and the answer back.
package httptool

import (
	"net/http"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/spool"
	"github.com/toolgw/toolgw/internal/pipeline"
)

// exchange is one request and its answer. It is the call's pipeline.Target.
type exchange struct {
	w        http.ResponseWriter
	r        *http.Request
	config   *config.Config
	upstream *config.Upstream // nil if nothing is mounted there
	call     *call.Call
	tool     *config.Tool
	// observed is set in observe mode, where even a body that the policy cannot read is forwarded.
	observed bool

	// path and body are forwarded exactly as they came.
	path string
	body *spool.Body
	// undecoded is set if the body is not in the coding that it claims, or that one is unknown.
	undecoded bool
}

// Serve answers a request for an upstream, which is nil if the request names
// none. path is the part of the request's path below the mount.
func Serve(w http.ResponseWriter, r *http.Request, p *pipeline.Pipeline, upstream *config.Upstream, path string) {
	c := httpio.NewCall(r, upstream, path)
	w.Header().Set(httpio.CallIDHeader, c.ID)
	x := &exchange{w: w, r: r, config: p.Config, upstream: upstream, call: c, path: path, observed: upstream != nil && upstream.Observe}
	defer func() { x.body.Close() }()
	x.answer(p.Do(r.Context(), c, x))
}

func (x *exchange) answer(a call.Answer) {
	if a.Reply != nil {
		a.Reply.Give(a)
		return
	}
	x.limitWriteTime()
	if a.Repeat != "" {
		x.w.Header().Set(httpio.RepeatHeader, a.Repeat)
	}
	if a.Problem != nil {
		httpio.Refuse(x.w, x.r, x.call, notice(a))
		return
	}
	httpio.Mark(x.w.Header(), x.call, a)
	x.writeStored(a.Response)
}

// limitWriteTime keeps an agent that does not read its answer from holding it for ever.
func (x *exchange) limitWriteTime() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(httpio.WriteTime))
}

// notice completes a problem about an earlier action with that action's result
// and the way to repeat it.
func notice(a call.Answer) *call.Problem {
	p := *a.Problem
	if p.Result = a.Response; a.Response != nil {
		p.Detail += " Its result was: " + strings.TrimSpace(http.StatusText(a.Response.Status)+" "+httpio.Excerpt(a.Response))
	}
	if a.Repeat != "" {
		p.Detail += " To do it again on purpose, send the same call with the header " + httpio.RepeatHeader + ": " + a.Repeat
	}
	return &p
}
