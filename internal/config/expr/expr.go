// Package expr compiles the CEL expressions and {{ }} templates in a config, and evaluates
// them over a call.
//
// A rule protects an upstream only if both read the call in the same way. So wherever
// upstreams disagree, such as on a JSON field that is given twice, reading the value is an
// error, and the call is refused.
package expr

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

const (
	// costLimit bounds one evaluation, in CEL's units: about one for each step,
	// and one for ten bytes of text.
	costLimit = 1_000_000
	// loopTime bounds an evaluation that has a loop. The cost limit is not enough there,
	// because CEL underestimates some steps, such as a search in a list whose type is
	// known only at run time.
	loopTime  = time.Second
	maxSource = 16 << 10
	maxReason = 200
)

// Stage says when an expression is evaluated, and so which variables it has.
type Stage int

// The stages.
const (
	BeforeSending Stage = iota
	// AfterAnswer adds result and status.
	AfterAnswer
	// WithBefore adds before to those. It is for an undo that has an undo.before.
	WithBefore
)

var environments = sync.OnceValue(func() [3]*cel.Env {
	texts := cel.MapType(cel.StringType, cel.StringType)
	options := []cel.EnvOption{
		cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(), cel.ParserExpressionSizeLimit(maxSource),
		// ext.Sets is left out: one call of it takes quadratic time, and CEL counts the
		// cost only afterwards.
		cel.ExtendedValidations(), ext.Strings(), ext.Math(),
		cel.Variable("scopes", cel.ListType(cel.StringType)),
		cel.Variable("claims", cel.MapType(cel.StringType, cel.DynType)),
		cel.Variable("params", texts), cel.Variable("query", texts), cel.Variable("headers", texts),
		cel.Variable("args", cel.DynType),
	}
	for _, name := range []string{"agent", "user", "run", "upstream", "tool", "effect", "method", "path", "query_text", "body"} {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	before, err := cel.NewEnv(slices.Concat(options, functions, equality)...)
	if err != nil {
		panic(err)
	}
	after, err := before.Extend(cel.Variable("result", cel.DynType), cel.Variable("status", cel.IntType))
	if err != nil {
		panic(err)
	}
	undo, err := after.Extend(cel.Variable("before", cel.DynType))
	if err != nil {
		panic(err)
	}
	return [3]*cel.Env{before, after, undo}
})

// Expression is compiled CEL. It is safe for concurrent use.
type Expression struct {
	source  string
	program cel.Program
	output  *cel.Type
	reads   []string // the variables that it uses
	params  []string // the names that it selects from params
	loops   bool     // it has a comprehension, such as all or exists
	costly  bool     // it calls a function that is not in cheap
	// paths describes how it tests the path and its parameters.
	paths pathTests
	steps StepUse
}

func compile(source string, stage Stage) (*Expression, error) {
	return compileIn(environments()[stage], source, stage)
}

func compileIn(env *cel.Env, source string, stage Stage) (*Expression, error) {
	checked, issues := env.Compile(source)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message := strings.TrimSuffix(first.Message, " (in container '')")
		if stage == BeforeSending && strings.HasSuffix(message, "'result'") {
			message += "; there is no result yet at this point"
		}
		if strings.HasSuffix(message, "'before'") {
			message += "; only an undo that has the key before can read it"
		}
		if strings.HasSuffix(message, "reference to 'steps'") {
			message += "; only allow, a rule's when and approval.when can read it"
		}
		return nil, fmt.Errorf("does not compile at character %d: %s", first.Location.Column()+1, message)
	}
	e := &Expression{source: source, output: checked.OutputType(), steps: stepUseOf(checked.NativeRep().Expr())}
	ast.PreOrderVisit(checked.NativeRep().Expr(), ast.NewExprVisitor(e.note))
	e.paths.collect(checked.NativeRep().Expr())
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if e.loops || e.costly {
		options = append(options, cel.CostLimit(costLimit), cel.CostTracking(costs{}), cel.InterruptCheckFrequency(1))
	}
	var err error
	e.program, err = env.Program(checked, options...)
	if err != nil {
		return nil, fmt.Errorf("does not compile: %w", err)
	}
	return e, nil
}

// cheap lists the functions that take at most one pass over their arguments, and
// make nothing larger. Counting their cost would cost more than they do.
var cheap = []string{
	operators.LogicalAnd, operators.LogicalOr, operators.LogicalNot, operators.Conditional, operators.Index, operators.In,
	operators.Equals, operators.NotEquals, operators.Less, operators.LessEquals, operators.Greater, operators.GreaterEquals,
	"startsWith", "endsWith", typeGuard,
}

// note records what one node of the syntax tree reads and calls.
func (e *Expression) note(node ast.Expr) {
	switch node.Kind() {
	case ast.IdentKind:
		e.reads = append(e.reads, node.AsIdent())
	case ast.SelectKind:
		if s := node.AsSelect(); s.Operand().AsIdent() == "params" && !s.IsTestOnly() {
			e.params = append(e.params, s.FieldName())
		}
	case ast.CallKind:
		e.costly = e.costly || !slices.Contains(cheap, node.AsCall().FunctionName())
	case ast.ComprehensionKind:
		e.loops = true
	}
}

// require fails if the expression's type is known, and is none of the allowed ones.
func (e *Expression) require(what string, allowed ...*cel.Type) error {
	if e.output.Kind() == types.DynKind || slices.ContainsFunc(allowed, e.output.IsExactType) {
		return nil
	}
	return fmt.Errorf("must give %s, and gives a %s", what, e.output)
}

// String returns the source.
func (e *Expression) String() string { return e.source }

// Reads reports whether the expression uses any of the variables.
func (e *Expression) Reads(variables ...string) bool {
	return slices.ContainsFunc(variables, func(name string) bool { return slices.Contains(e.reads, name) })
}

// Params lists the path parameters that the expression needs.
func (e *Expression) Params() []string { return e.params }

func (e *Expression) run(variables interpreter.Activation) (ref.Val, *cel.EvalDetails, error) {
	if !e.loops {
		return e.program.Eval(variables)
	}
	ctx, cancel := context.WithTimeout(context.Background(), loopTime)
	defer cancel()
	return e.program.ContextEval(ctx, variables)
}

func (e *Expression) eval(variables interpreter.Activation) (ref.Val, error) {
	value, _, err := e.run(variables)
	if err == nil {
		return value, nil
	}
	if errors.Is(err, errNotYet) {
		return nil, errNotYet
	}
	reason := err.Error()
	switch {
	case strings.Contains(reason, "cost limit"), errors.Is(err, interpreter.InterruptError{}):
		reason = "it is too costly for a call of this size"
	case strings.HasPrefix(reason, "no such overload"):
		reason = "a value has the wrong type, such as text where a number belongs"
	case e.steps.Read:
		return nil, e.withoutValues(err)
	}
	return nil, errors.New(strings.ToValidUTF8(reason[:min(len(reason), maxReason)], ""))
}

// Number is an expression that gives a number.
type Number struct{ *Expression }

// CompileNumber compiles an expression over a call that has not been sent.
func CompileNumber(source string) (*Number, error) {
	e, err := compile(source, BeforeSending)
	if err != nil {
		return nil, err
	}
	return &Number{e}, e.require("a number", cel.IntType, cel.UintType, cel.DoubleType)
}

// Of evaluates the expression. It is an error if the result is not a finite number.
func (n *Number) Of(v *Variables) (float64, error) {
	value, err := n.eval(v)
	switch number := value.(type) {
	case nil:
		return 0, err
	case types.Int:
		return float64(number), nil
	case types.Uint:
		return float64(number), nil
	case types.Double:
		if f := float64(number); !math.IsNaN(f) && !math.IsInf(f, 0) {
			return f, nil
		}
	}
	return 0, errors.New("it does not give a number")
}
