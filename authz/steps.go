package authz

import (
	"errors"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/expr"
)

// cannotDecide returns the problem of a call on which a condition failed. If the steps of its run are the
// reason, the agent is not told to correct its arguments.
func cannotDecide(what string, err error) *call.Problem {
	why, ok := errors.AsType[expr.StepsError](err)
	if !ok {
		return call.CannotEvaluate(what, err)
	}
	return call.Refusef(call.Denied, "This call was not sent. The policy (%s) cannot be decided, because %s. "+
		"Do not try to get around it; tell the user.", what, why)
}
