package pipeline

import (
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/redact"
)

// maskRule names the refusal in a call's record and in `toolgw policy observed`.
const maskRule = "masked_value"

// refuseMask refuses a write that carries a mask from one of the gateway's answers.
// An agent that reads an object, edits it and writes it back would otherwise replace
// the stored credential with its mask.
//
// A search and a call of a model store nothing, so they pass. A model's conversation
// quotes every earlier answer, and one mask in it would otherwise end the whole run.
func refuseMask(c *call.Call) *call.Problem {
	if c.Effect == call.Read || !guess.Kind(c.Guess).Changes() {
		return nil
	}
	part := partWithMask(c)
	if part == "" || guess.Of(c) == guess.Asks { // a listed tool has no Guess
		return nil
	}
	// The text does not spell out a mask, since an agent may quote it in a later write.
	problem := call.Refusef(call.InvalidArguments, "This call was not sent, because its %s holds a masked value: \"tgwxx\" followed by stars. "+
		"The gateway put that mask in an earlier answer in place of a credential, and writing it back would destroy the real value. "+
		"Leave that field out, or change only the other parts, with a PATCH or an edit. If that cannot be done, ask a person.", part)
	problem.Rule = maskRule
	return problem
}

// partWithMask names the part of a call that holds a mask, or returns "".
func partWithMask(c *call.Call) string {
	switch {
	case redact.HoldsMask(c.Path):
		return "path"
	case redact.HoldsMask(c.Query):
		return "query"
	case redact.HoldsMask(c.Body.Bytes), uploadHoldsMask(c.Body.Upload):
		return "content"
	}
	for name, values := range c.Header {
		if slices.ContainsFunc(values, redact.HoldsMask[string]) {
			return name + " header"
		}
	}
	return ""
}

func uploadHoldsMask(upload *call.Upload) bool {
	if upload == nil {
		return false
	}
	found, _ := redact.ReadsMask(upload.Open()) // the tool cannot read past an error either
	return found
}
