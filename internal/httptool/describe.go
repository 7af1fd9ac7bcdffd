package httptool

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/httpio"
)

// requestParser reads one request into its call.
type requestParser struct {
	w        http.ResponseWriter // nil for Describe
	r        *http.Request
	config   *config.Config
	upstream *config.Upstream // nil if nothing is mounted there
	// path is the part below the mount, exactly as it came.
	path string
	call *call.Call
	// observed is set in observe mode, where even a body that the policy cannot read is forwarded.
	observed bool

	// describe sets these.
	tool *config.Tool
	body requestBody
}

// close frees the body's room on disk.
func (p *requestParser) close() { p.body.raw.Close() }

// describe fills in the call and returns its tool. A fault that observe mode lets through is not
// a problem here: it goes into Call.Malformed, and the pipeline decides.
func (p *requestParser) describe() (*config.Tool, *call.Problem) {
	c := p.call
	if problem := httpio.Admit(p.r, c, p.config, p.upstream); problem != nil {
		return nil, problem
	}
	path, err := route.Split(p.path)
	if err != nil {
		return p.upstream.Unlisted, httpio.BadRequest(err)
	}
	tools, err := findTools(p.upstream, c.Method, path)
	c.Malformed = err
	if problem := p.readToolAndBody(tools); problem != nil {
		return p.tool, problem
	}
	p.noteMalformed(p.checkBody())

	setEffect(c)
	if err := checkMethodOverride(c, &p.body); err != nil {
		// The upstream may obey either method, so assume the worst.
		c.Effect, c.Operation.Unclear = call.Write, true
		if p.methodMatters() {
			p.noteMalformed(err)
		}
	}
	setOverwrittenPath(c, path)
	return p.tool, nil
}

// readToolAndBody chooses the call's tool and receives its body. The tool comes first if it can,
// because its policy decides how large a body may be.
func (p *requestParser) readToolAndBody(tools candidates) *call.Problem {
	needsBody := tools.readingBody(isForm(httpio.MediaType(p.call.Header)))
	if needsBody == nil {
		if problem := p.chooseTool(tools); problem != nil {
			return problem
		}
		return p.receiveBody()
	}

	// A tool's condition reads the body, so the body must meet that tool's rules first.
	p.tool = needsBody
	if problem := p.receiveBody(); problem != nil {
		return problem
	}
	p.noteMalformed(p.checkBody())
	if p.call.Malformed != nil && !p.observed {
		return httpio.BadRequest(p.call.Malformed)
	}
	return p.chooseTool(tools)
}

// chooseTool sets the call's tool. Observe mode refuses nothing, so there a call whose tool is in
// doubt is marked as malformed, and goes on as the least specific tool.
func (p *requestParser) chooseTool(tools candidates) *call.Problem {
	chosen, problem := tools.choose(p.call)
	if problem != nil && p.observed {
		p.noteMalformed(fmt.Errorf("%s leaves its tool in doubt", problem.Rule))
		chosen, problem = tools[len(tools)-1], nil
	}
	p.tool, p.call.Tool, p.call.Params = chosen.tool, chosen.tool.Name, chosen.params
	return problem
}

// noteMalformed keeps the first fault that is found. err may be nil.
func (p *requestParser) noteMalformed(err error) { p.call.Malformed = cmp.Or(p.call.Malformed, err) }

// methodMatters reports whether the config has any policy that a request could get around by
// overriding its method.
func (p *requestParser) methodMatters() bool {
	return len(p.upstream.Tools)+len(p.tool.Allow)+len(p.tool.Limits)+len(p.config.Rules) > 0 || p.config.Auth.AuthZEN != nil
}
