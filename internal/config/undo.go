package config

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/config/expr"
)

// Undo says how to take an action back.
type Undo struct {
	SideCall
	// Before reads the object just before the write is sent, and the undo's templates get its answer.
	// It is nil if they need none.
	Before *SideCall
}

type fileUndo struct {
	fileSideCall
	Before field[fileSideCall] `yaml:"before" doc:"A request that reads the object just before the write. The undo's {{ }} templates read its answer as before."`
}

// undo returns nil if the key is absent.
func (b recoveryBuilder) undo(at field[fileUndo]) *Undo {
	f, stage := at.value, expr.AfterAnswer
	if f.Before.set {
		stage = expr.WithBefore
	}
	mistakes := len(b.report.problems)
	side := b.sideCall(field[fileSideCall]{at.origin, f.fileSideCall}, stage)
	if side == nil {
		return nil
	}
	if f.Before.set && !side.reads("before") && len(b.report.problems) == mistakes {
		b.report.fail(f.Before.origin, "would be read for nothing, because the undo does not use it; write a value as {{ before.NAME }}")
	}
	undo := &Undo{SideCall: *side, Before: b.sideCall(f.Before, expr.BeforeSending)}
	if undo.Before != nil && slices.Contains([]string{http.MethodPut, http.MethodPatch, http.MethodDelete}, undo.Before.Method) {
		b.report.fail(f.Before.value.Request.origin, "must only read, because it is sent before each write and may be sent twice; use GET")
	}
	return undo
}

func (s *SideCall) reads(variables ...string) bool {
	return slices.ContainsFunc(s.expressions(), func(e *expr.Expression) bool { return e.Reads(variables...) })
}

// ReadsAnswer reports whether the undo needs the answer to the write that it takes back.
func (u *Undo) ReadsAnswer() bool { return u.reads("result", "status") }

// expressions lists the expressions in an undo and its before. The undo may be nil.
func (u *Undo) expressions() []*expr.Expression {
	if u == nil {
		return nil
	}
	return append(u.SideCall.expressions(), u.Before.expressions()...)
}

// RedactArgsInResult makes the settings of a side call hide in its answer what they hide in arguments.
// An object that is read before a write has the earlier values of that write's arguments.
func (t *Tool) RedactArgsInResult() {
	paths := t.Redact.Args
	if t.Upstream.MCP != nil {
		paths = inToolResult(paths)
	}
	t.Redact = t.Redact.With(Paths{Result: paths})
}
