package expr

import (
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

const stepsVariable = "steps"

// policyEnvironments are those of BeforeSending and AfterAnswer, with the variable steps.
var policyEnvironments = sync.OnceValue(func() (envs [2]*cel.Env) {
	for stage := range envs {
		env, err := environments()[stage].Extend(cel.Types(stepDescriptor{stepType}), cel.Variable(stepsVariable, cel.ListType(stepType)))
		if err != nil {
			panic(err)
		}
		envs[stage] = env
	}
	return envs
})

// CompilePolicy is CompileCondition for a condition that decides whether a call is allowed. Only
// such a condition can read steps.
func CompilePolicy(source string, stage Stage) (*Condition, error) {
	e, err := compileIn(policyEnvironments()[stage], source, stage)
	if err != nil {
		return nil, err
	}
	return &Condition{e}, e.require("true or false", cel.BoolType)
}

// StepUse says what an expression reads of steps. It is zero if it does not read them.
type StepUse struct {
	// Read is set if it reads them at all, and Content if it may read more than who called which tool.
	Read, Content bool
	// Only the steps of tools can change its value, unless anyTool is set.
	tools   []string
	anyTool bool
	// counts is set if it does more than ask whether some step, or every step, meets a condition.
	counts bool
	// names are the fields and the texts that stand in its source.
	names []string
}

// Steps says what the expression reads of steps.
func (e *Expression) Steps() StepUse { return e.steps }

// Covers reports whether a step of a tool can change the expression's value.
func (u StepUse) Covers(tool string) bool { return u.anyTool || slices.Contains(u.tools, tool) }

func stepUseOf(root ast.Expr) (use StepUse) {
	var mentions, loops int
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(node ast.Expr) {
		switch node.Kind() {
		case ast.IdentKind:
			if node.AsIdent() == stepsVariable {
				mentions++
			}
		case ast.SelectKind:
			use.names = append(use.names, node.AsSelect().FieldName())
		case ast.LiteralKind:
			use.names = append(use.names, literalTexts(node)...)
		case ast.ComprehensionKind:
			if loop := node.AsComprehension(); loop.IterRange().AsIdent() == stepsVariable {
				loops++
				tools := toolsOfLoop(loop)
				use.tools, use.anyTool = append(use.tools, tools...), use.anyTool || tools == nil
				// Only exists and all can stop early. The other macros have the loop condition true.
				use.counts = use.counts || loop.LoopCondition().Kind() == ast.LiteralKind
			}
		}
	}))
	if mentions == 0 {
		return StepUse{}
	}
	use.Read, use.Content = true, slices.ContainsFunc(use.names, func(name string) bool { return contentFields[name] != nil })
	use.anyTool, use.counts = use.anyTool || mentions > loops, use.counts || mentions > loops
	return use
}

// toolsOfLoop returns the tools whose steps can change a loop's result, or nil if it cannot tell. CEL has
// expanded exists to "result || test", and exists_one, filter and a map with a test to "test ? more : result".
func toolsOfLoop(loop ast.ComprehensionExpr) []string {
	step := loop.LoopStep().AsCall()
	switch args := step.Args(); {
	case step.FunctionName() == operators.LogicalOr && args[0].AsIdent() == loop.AccuVar():
		return toolsOfTest(args[1], loop.IterVar())
	case step.FunctionName() == operators.Conditional && args[2].AsIdent() == loop.AccuVar():
		return toolsOfTest(args[0], loop.IterVar())
	default:
		return nil
	}
}

// toolsOfTest returns tools such that a test is false for a step of any other, or nil if it finds none.
func toolsOfTest(test ast.Expr, step string) []string {
	isTool := func(e ast.Expr) bool {
		return e.Kind() == ast.SelectKind && e.AsSelect().FieldName() == "tool" && e.AsSelect().Operand().AsIdent() == step
	}
	switch name, args := test.AsCall().FunctionName(), test.AsCall().Args(); {
	case name == operators.LogicalAnd:
		if tools := toolsOfTest(args[0], step); tools != nil {
			return tools
		}
		return toolsOfTest(args[1], step)
	case name == operators.LogicalOr:
		if left, right := toolsOfTest(args[0], step), toolsOfTest(args[1], step); left != nil && right != nil {
			return append(left, right...)
		}
	case name == operators.Equals && isTool(args[0]):
		return literalTexts(args[1])
	case name == operators.Equals && isTool(args[1]):
		return literalTexts(args[0])
	case name == operators.In && isTool(args[0]):
		return literalTexts(args[1].AsList().Elements()...)
	}
	return nil
}

// literalTexts returns the texts that some nodes spell out, or nil if one of them is anything else.
func literalTexts(nodes ...ast.Expr) (texts []string) {
	for _, node := range nodes {
		text, ok := node.AsLiteral().(types.String)
		if !ok {
			return nil
		}
		texts = append(texts, string(text))
	}
	return texts
}
