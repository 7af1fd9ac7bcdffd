package pipeline

import (
	"fmt"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/httpio/coding"
)

// decoded returns a response's body, decompressed up to limit bytes.
func decoded(response *call.Response, limit int64) ([]byte, error) {
	return coding.Decode(response.Body, coding.Of(response.Header), limit)
}

// readsOutcome reports whether a tool's config has a say in what its answers prove.
func readsOutcome(tool *config.Tool) bool { return tool.FailedWhen != nil || tool.UnknownWhen != nil }

// applyConditions applies a tool's unknown_when and failed_when to a result. A condition that cannot be
// evaluated does not hold, and the error says why; the outcome that the adapter gave then stands.
func applyConditions(c *call.Call, tool *config.Tool, result call.Result, maxBody int64) (_ call.Result, failure error) {
	response := result.Response
	if !readsOutcome(tool) || response == nil || result.Accepted {
		return result, nil
	}
	body, err := decoded(response, maxBody)
	v := expr.For(c).WithAnswer(response.Status, body)
	if err != nil || response.Partial {
		v = v.Without("result")
	}
	holds := func(key string, condition *expr.Condition, evaluate func(*expr.Condition, *expr.Variables) (bool, error)) bool {
		if condition == nil {
			return false
		}
		holds, err := evaluate(condition, v)
		if err != nil {
			failure = fmt.Errorf("%s could not be evaluated: %w", key, err)
		}
		return holds
	}
	switch {
	case holds("unknown_when", tool.UnknownWhen, (*expr.Condition).Any):
		result.Outcome, result.Unsettled = call.Unknown, true
	case result.Err == nil && holds("failed_when", tool.FailedWhen, (*expr.Condition).All):
		// The tool has refused in the way that its config describes, so it is not failing.
		result.Outcome, result.Faulty = call.Failed, false
	}
	return result, failure
}
