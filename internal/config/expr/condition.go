package expr

import (
	"errors"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/interpreter"
)

// Condition is an expression that gives true or false.
//
// Upstreams differ in which spellings of a path they treat as the same, such as /Admin and
// /admin. So a condition is evaluated for each spelling, and the caller chooses the safe
// way to combine the results: Any for a condition that refuses a call, and All for one
// that permits it.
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

// Decided evaluates the condition while some variables are not known yet. decided is true
// if their values cannot change the result. In that case err is final too.
func (c *Condition) Decided(v *Variables) (holds, decided bool, err error) {
	holds, err = c.Any(v)
	if errors.Is(err, errNotYet) {
		return false, false, nil
	}
	// CEL reports only the first error. If the condition also reads an unknown variable,
	// that may still decide it, as true does in "error || true".
	return holds, err == nil || !c.Reads(v.unknown...) && (!c.steps.Read || v.steps != nil), err
}

// some reports whether the condition gives want for at least one spelling of the call.
func (c *Condition) some(v *Variables, want bool) (bool, error) {
	if c.steps.Read && v.steps != nil {
		return v.steps.decide(c, v, want)
	}
	return c.inSomeSpelling(v, want)
}

func (c *Condition) inSomeSpelling(v *Variables, want bool) (bool, error) {
	v.pathRead = false
	found, err := c.gives(v, want)
	if found || err != nil || !v.pathRead { // if it never read the path, the spelling cannot matter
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
