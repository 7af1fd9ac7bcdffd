package expr

import (
	"errors"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

// Condition is an expression that gives true or false.
//
// Upstreams differ in which spellings of a path they take for the same. So a
// condition is evaluated for each of them, and its user asks for the stricter
// answer: Any to refuse a call, All to permit it.
type Condition struct{ *Expression }

// CompileCondition compiles a condition for a stage.
func CompileCondition(source string, stage Stage) (*Condition, error) {
	e, err := compile(source, stage)
	if err != nil {
		return nil, err
	}
	return &Condition{e}, e.require("true or false", cel.BoolType)
}

// Any reports whether the condition holds for some spelling of the call.
func (c *Condition) Any(v *Variables) (bool, error) { return c.some(v, true) }

// All reports whether the condition holds for every spelling of the call.
func (c *Condition) All(v *Variables) (bool, error) {
	fails, err := c.some(v, false)
	return !fails && err == nil, err
}

// Decided evaluates the condition over variables of which some are not known yet.
// It is decided if they cannot change the answer. An error is then for good too.
func (c *Condition) Decided(v *Variables) (holds, decided bool, err error) {
	holds, err = c.Any(v)
	if errors.Is(err, errNotYet) {
		return false, false, nil
	}
	// CEL reports only the first error, and what is unknown may yet mask that one.
	return holds, err == nil || !c.Reads(v.unknown...), err
}

func (c *Condition) some(v *Variables, want bool) (bool, error) {
	v.pathRead = false
	found, err := c.gives(v, want)
	if found || err != nil || !v.pathRead { // without a look at the path, every spelling gives the same
		return found, err
	}
	for _, other := range v.spellings(c.paths) {
		if found, err := c.gives(other, want); found || err != nil {
			return found, err
		}
	}
	return false, nil
}

func (c *Condition) gives(variables interpreter.Activation, want bool) (bool, error) {
	value, err := c.eval(variables)
	if err != nil {
		return false, err
	}
	holds, ok := value.(types.Bool)
	if !ok {
		return false, errors.New("it does not give true or false")
	}
	return bool(holds) == want, nil
}
