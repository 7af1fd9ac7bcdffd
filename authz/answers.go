package authz

import (
	"net/http"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// JudgesAnswer reports whether the answer to a call must be read in full, and pass
// JudgeAnswer, before the agent sees any of it.
func JudgesAnswer(rules []config.Rule, tool *config.Tool, v *expr.Variables) bool {
	return tool.ResultSchema != nil || !tool.Exempt && slices.ContainsFunc(rules, func(rule config.Rule) bool {
		if rule.Stage != expr.AfterAnswer {
			return false
		}
		holds, decided, err := rule.When.Decided(v)
		return holds || !decided || err != nil
	})
}

// JudgeAnswer applies the result rules to an answer, and checks a successful answer against
// the tool's result schema. Withholding an answer does not undo the call, so the problem
// carries the call's own outcome.
func JudgeAnswer(cfg *config.Config, tool *config.Tool, v *expr.Variables, response *call.Response, outcome call.Outcome) Verdict {
	verdict := judgeAnswer(cfg, tool, v, response, outcome)
	if p := verdict.Problem; p != nil {
		opening := "This call was not carried out, and "
		switch outcome {
		case call.Done:
			opening = "This call was carried out, and sending it again will not help: "
		case call.Unknown:
			opening = "This call may or may not have been carried out, and "
		}
		p.Detail, p.Outcome = opening+p.Detail, outcome
	}
	return verdict
}

func judgeAnswer(cfg *config.Config, tool *config.Tool, v *expr.Variables, response *call.Response, outcome call.Outcome) Verdict {
	if response.Status == http.StatusPartialContent { // an agent could get past the rules by fetching the answer in ranges
		return Verdict{Problem: call.Refuse(call.ResultWithheld, "its answer is withheld, because only a whole one can be checked. Ask without Range.")}
	}
	var body []byte
	var err error
	if len(response.Body) > 0 { // a 304, or the answer to HEAD, names a coding and has no body
		body, err = coding.Decode(response.Body, coding.Of(response.Header), cfg.Requests.MaxBody)
	}
	if err != nil || response.Partial {
		p := call.Refuse(call.ResultWithheld, "its answer is withheld, because it is too large to check or cannot be decompressed.")
		p.Cause = err
		return Verdict{Problem: p}
	}
	verdict := applyRules(cfg.Rules, expr.AfterAnswer, v.WithAnswer(response.Status, body))
	if verdict.Problem != nil || tool.ResultSchema == nil || outcome != call.Done || response.Status/100 != 2 {
		return verdict
	}
	if tool.Upstream.MCP != nil {
		result, _ := protocol.ParseObject(body)
		body = result.Get("structuredContent")
	}
	if err := tool.ResultSchema.CheckResult(body); err != nil {
		verdict.Problem = call.Refusef(call.BadResult, "its answer is withheld, because it does not fit the tool's schema at %v.", err)
		verdict.Problem.Rule = schemaRule(tool)
	}
	return verdict
}
