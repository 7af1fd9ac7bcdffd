package expr

import (
	"errors"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"

	"github.com/toolgw/toolgw/internal/call"
)

// Step is one item of the variable steps. Calls share it, so it must not be changed.
type Step struct {
	// ID is that of the action, or of the call if it was a read.
	ID       string `json:"id"`
	Agent    string `json:"agent,omitempty"`
	User     string `json:"user,omitempty"`
	Upstream string `json:"upstream,omitempty"`
	Tool     string `json:"tool,omitempty"`
	// InDoubt is set for a write that may or may not have been carried out.
	InDoubt bool `json:"in_doubt,omitzero"`
	// Content is nil if it was not kept, or is stored apart under ContentKey.
	Content    *Content `json:"content,omitempty"`
	ContentKey string   `json:"content_key,omitempty"`
}

// Content is what a step asked of its tool and what it got, unredacted. It is safe for concurrent use.
type Content struct {
	Method string            `json:"method,omitempty"`
	Params map[string]string `json:"params,omitempty"`
	Query  string            `json:"query,omitempty"`
	// Args is nil if they were not kept. Form is set if they were a form's fields.
	Args []byte `json:"args,omitzero"`
	Form bool   `json:"form,omitzero"`
	// Result is the decompressed body of the tool's answer. It is nil if that was not kept.
	Result []byte `json:"result,omitzero"`

	// Memoize keeps the parsed values for later conditions. They take about ParsedSize bytes.
	Memoize      bool `json:"-"`
	args, result memo
}

type memo struct {
	once  sync.Once
	value ref.Val
}

// ContentOf returns the content of a call, with no result. It leaves out arguments of over most bytes.
func ContentOf(c *call.Call, most int64) *Content {
	content := &Content{Method: c.Method, Params: c.Params, Query: c.Query}
	switch body := c.Body; {
	case body.Args != nil && int64(len(body.Args)) <= most:
		content.Args, content.Form = body.Args, isForm(c)
	case body.Args == nil && len(body.Bytes) == 0 && body.Upload == nil:
		content.Args = []byte("{}")
	}
	return content
}

// ParsedSize estimates the memory that the arguments and the result take once they are parsed.
func (c *Content) ParsedSize() (size int) {
	const perValue, perObject = 96, 384
	for _, text := range [...][]byte{c.Args, c.Result} {
		for _, b := range text {
			switch size++; b {
			case ',', ':':
				size += perValue
			case '{', '[':
				size += perObject
			}
		}
	}
	return size
}

func (c *Content) parsed(m *memo, parse func() ref.Val) ref.Val {
	if !c.Memoize {
		return parse()
	}
	m.once.Do(func() { m.value = parse() })
	return m.value
}

// call returns as much of the step's call as args and query are read from.
func (c *Content) call() *call.Call {
	past := &call.Call{Method: c.Method, Query: c.Query, Body: call.JSONBody(c.Args)}
	if c.Form {
		past.Header, past.Body.Bytes = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}}, nil
	}
	return past
}

var (
	stepType  = types.NewObjectType("toolgw.Step", traits.IndexerType, traits.FieldTesterType)
	textsType = cel.MapType(cel.StringType, cel.StringType)
	// contentFields are the fields that are read from a step's Content.
	contentFields = map[string]*cel.Type{"args": cel.DynType, "result": cel.DynType, "params": textsType, "query": textsType}
	textFields    = []string{"agent", "user", "upstream", "tool"}
)

// stepDescriptor tells CEL's checker the fields of a step, so that a misspelled one does not compile.
type stepDescriptor struct{ *types.Type }

var _ types.StructTypeDescriptor = stepDescriptor{}

func (stepDescriptor) ReflectType() reflect.Type { return nil }

func (stepDescriptor) FieldNames() []string {
	return slices.Concat(textFields, slices.Sorted(maps.Keys(contentFields)))
}

func (stepDescriptor) FindFieldType(name string) (*types.FieldType, bool) {
	if slices.Contains(textFields, name) {
		return &types.FieldType{Type: cel.StringType}, true
	}
	fieldType, found := contentFields[name]
	return &types.FieldType{Type: fieldType}, found
}

func (stepDescriptor) NewValue(types.Adapter, map[string]ref.Val) ref.Val {
	return types.WrapErr(errWholeStep)
}
func (stepDescriptor) Adapt(types.Adapter, any) ref.Val { return types.WrapErr(errWholeStep) }

var errWholeStep = StepsError("it uses a whole step, and only its fields can be read")

// stepValue is a step as CEL sees it. With no step, it stands for those that are missing.
type stepValue struct {
	step *Step
	of   *Steps
}

func (stepValue) Type() ref.Type                            { return stepType }
func (v stepValue) Value() any                              { return v }
func (stepValue) ConvertToNative(reflect.Type) (any, error) { return nil, errWholeStep }
func (stepValue) ConvertToType(ref.Type) ref.Val            { return types.WrapErr(errWholeStep) }

func (v stepValue) Equal(other ref.Val) ref.Val {
	same, ok := other.(stepValue)
	return types.Bool(ok && same == v)
}

// IsSet fails for a field that was not kept, which must not pass for one that the call did not have.
func (v stepValue) IsSet(name ref.Val) ref.Val {
	if value := v.Get(name); types.IsError(value) {
		return value
	}
	return types.True
}

func (v stepValue) Get(field ref.Val) ref.Val {
	if v.step == nil {
		return types.WrapErr(v.of.Missing)
	}
	name, _ := field.(types.String)
	switch name {
	case "agent":
		return types.String(v.step.Agent)
	case "user":
		return types.String(v.step.User)
	case "upstream":
		return types.String(v.step.Upstream)
	case "tool":
		return types.String(v.step.Tool)
	}
	if contentFields[string(name)] == nil {
		return types.WrapErr(errors.New(noSuchKey + string(name)))
	}
	return v.fromContent(string(name))
}

func (v stepValue) fromContent(name string) ref.Val {
	c, err := v.of.content(v.step)
	switch {
	case err != nil:
		return types.WrapErr(err)
	case c == nil:
	case name == "params":
		return textMap(c.Params)
	case name == "query":
		return For(c.call()).readQuery()
	case name == "args" && c.Args != nil:
		return c.parsed(&c.args, func() ref.Val { return readArgs(c.call()) })
	case name == "result" && c.Result != nil:
		return c.parsed(&c.result, func() ref.Val { return readResult(c.Result) })
	}
	return types.WrapErr(StepsError("it reads " + name + " of the step " + v.step.ID + ", and that was not kept"))
}
