package expr

import (
	"bytes"
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strings"

	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/interpreter"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/route"
)

var errNotYet = errors.New("it needs something that is not known yet")

// Variables holds the CEL variables of one call. Each is computed when it is first read.
// It is not safe for concurrent use.
type Variables struct {
	call    *call.Call
	unknown []string
	effect  call.Effect // replaces the call's, if it is set
	status  int
	answer  []byte
	// pathRead is set whenever path or params is read.
	pathRead bool
	// steps is nil while they are not known. stepList gives them as the running condition sees them.
	steps    *Steps
	stepList func() ref.Val

	plainPath, loosePath               string
	args, claims, query, headers, body ref.Val
	result, before                     ref.Val
}

// For returns the variables of a call that has no answer yet.
func For(c *call.Call) *Variables { return &Variables{call: c, unknown: []string{"result", "status"}} }

// Without returns a copy in which the named variables are not known yet. See
// Condition.Decided.
func (v *Variables) Without(names ...string) *Variables {
	partial := *v
	partial.unknown = slices.Concat(v.unknown, names)
	return &partial
}

// SetEffect makes expressions see this effect in place of the call's.
func (v *Variables) SetEffect(effect call.Effect) { v.effect = effect }

// WithAnswer returns the variables with an answer's status and decompressed body.
func (v *Variables) WithAnswer(status int, body []byte) *Variables {
	answered := *v
	answered.unknown, answered.status, answered.answer, answered.result = nil, status, body, nil
	return &answered
}

// WithBefore returns a copy that has the answer to an undo.before. Call it after WithAnswer.
func (v *Variables) WithBefore(body []byte) *Variables {
	read := *v
	read.before = readResult(body)
	return &read
}

// WithHeader returns a copy in which the call has other headers.
func (v *Variables) WithHeader(h http.Header) *Variables {
	c, changed := *v.call, *v
	c.Header, changed.call, changed.headers = h, &c, nil
	return &changed
}

// CheckArgs fails if upstreams could disagree on what the call's arguments are.
// The error completes "This call was not sent, because".
func (v *Variables) CheckArgs() error {
	if v.call.Body.Args == nil {
		return nil
	}
	if failure, ok := v.arguments().(*types.Err); ok {
		return failure
	}
	return nil
}

// Parent implements interpreter.Activation.
func (*Variables) Parent() interpreter.Activation { return nil }

// ResolveName implements interpreter.Activation.
func (v *Variables) ResolveName(name string) (any, bool) {
	if slices.Contains(v.unknown, name) {
		return types.WrapErr(errNotYet), true
	}
	value := v.resolve(name)
	return value, value != nil
}

func (v *Variables) resolve(name string) ref.Val {
	switch c := v.call; name {
	case "agent":
		return types.String(c.Caller.Agent)
	case "user":
		return types.String(c.Caller.User)
	case "run":
		return types.String(c.Run)
	case "scopes":
		return types.NewStringList(types.DefaultTypeAdapter, c.Caller.Scopes)
	case "claims":
		return once(&v.claims, func() ref.Val { return readClaims(c.Caller.Claims) })
	case "upstream":
		return types.String(c.Upstream)
	case "tool":
		return types.String(c.Tool)
	case "effect":
		return types.String(cmp.Or(v.effect, c.Effect))
	case "method":
		if strings.Contains(c.Method, "/") { // an MCP method, such as resources/read
			return types.String(c.Method)
		}
		return types.String(strings.ToUpper(c.Method))
	case "path":
		v.pathRead = true
		return types.String(v.path())
	case "params":
		v.pathRead = true
		return textMap(c.Params)
	case "query":
		return once(&v.query, v.readQuery)
	case "query_text":
		return queryText(c.Query)
	case "headers":
		return once(&v.headers, func() ref.Val { return readHeaders(c.Header) })
	case "args":
		return v.arguments()
	case "body":
		return once(&v.body, v.bodyText)
	case stepsVariable:
		return v.stepsValue()
	case "status":
		return types.Int(v.status)
	case "before":
		return v.before
	case "result":
		return once(&v.result, func() ref.Val { return readResult(v.answer) })
	}
	return nil
}

func once(kept *ref.Val, read func() ref.Val) ref.Val {
	if *kept == nil {
		*kept = read()
	}
	return *kept
}

func (v *Variables) path() string {
	if v.plainPath == "" {
		parsed, _ := route.Split(v.call.Path) // the adapter has refused any path that does not split
		v.plainPath = parsed.String()
		v.loosePath = v.plainPath
		if !parsed.Loose().Equal(parsed) {
			v.loosePath = parsed.Loose().String()
		}
	}
	return v.plainPath
}

func (v *Variables) arguments() ref.Val {
	return once(&v.args, func() ref.Val { return readArgs(v.call) })
}

func (v *Variables) bodyText() ref.Val {
	if v.call.Body.Args == nil {
		return types.String(v.call.Body.Bytes)
	}
	return textOf(v.arguments())
}

func readClaims(claims []byte) ref.Val {
	if claims == nil {
		return newObject()
	}
	value, err := readJSON(claims, false)
	if err != nil {
		return types.WrapErr(err)
	}
	// The act claim names the acting agent, and nests the earlier actors in its own act.
	// RFC 8693 forbids deciding access by those, so they are removed.
	if all, ok := value.(*object); ok {
		if act, ok := all.fields[types.String("act")].(*object); ok {
			delete(act.fields, types.String("act"))
			all.fields[types.String("act")] = act.rebuilt()
		}
	}
	return value
}

func readResult(body []byte) ref.Val {
	value, err := readJSON(bytes.TrimPrefix(body, []byte("\ufeff")), false)
	if errors.Is(err, errNotJSON) {
		return types.String(body)
	}
	if err != nil {
		return types.WrapErr(err)
	}
	return value
}

func textMap(values map[string]string) ref.Val {
	return types.NewStringStringMap(types.DefaultTypeAdapter, values)
}
