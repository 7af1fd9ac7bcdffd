package pipeline

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/pipeline/limit"
)

// describe has the target read the call, and takes a place for it.
func (f *flight) describe(c *call.Call) (parsed Parsed, problem *call.Problem) {
	if u := f.parser.Destination(); u != nil {
		if f.place, problem = f.Capacity.Share(f.Config, u).Enter(limit.Calls); problem != nil {
			return Parsed{}, problem
		}
		return f.parser.Parse(c)
	}
	if parsed, problem = f.parser.Parse(c); problem == nil {
		f.place, problem = f.Capacity.Share(f.Config, parsed.Tool.Upstream).Enter(parsed.Class)
	}
	return parsed, problem
}
