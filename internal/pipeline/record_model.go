package pipeline

import (
	"bytes"
	"cmp"
	"io"
	"net/http"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
	"github.com/toolgw/toolgw/internal/call/model"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/redact"
)

// maxModelAnswer is how far a model's compressed answer is decoded in search of its token counts.
const maxModelAnswer = 32 << 20

// noteKind marks the record of a model call, a trace upload or a sign-in. A name that the agent gave its model
// outranks the one in the traffic.
func (r *recorder) noteKind(entry *audit.Call) {
	if r.side != nil {
		return
	}
	if name, is := model.Asked(r.call); is {
		entry.Kind = audit.KindModel
		if r.showsModel(nil) {
			entry.Model = r.learned.Short(name)
		}
	} else if model.IsTrace(r.call) {
		entry.Kind = audit.KindTrace
	} else if r.call.KeyOnly || guess.Kind(r.call.Guess) == guess.SignsIn {
		entry.Kind = audit.KindSignIn
	}
}

// showsModel reports whether the record is to name the model that the traffic names. It is not if the
// agent has named one, or if the config masks that name in the arguments or by one of resultPaths.
func (r *recorder) showsModel(resultPaths [][]string) bool {
	masks := func(path []string) bool {
		return len(path) == 0 || slices.Contains([]string{"*", "model", "modelVersion", "message", "response"}, path[len(path)-1])
	}
	return r.call.Model == "" && !slices.ContainsFunc(slices.Concat(r.requestPaths(r.call.Body.Bytes).Args, resultPaths), masks)
}

// noteAnswer adds the status of the answer that the agent got to a record, and what it says of a model call. It
// returns the answer's body as result does. fresh is the last attempt, if there was one.
func (r *recorder) noteAnswer(entry *audit.Call, response *call.Response, fresh call.Result) (kept, uncut jsontext.Value) {
	entry.Status = response.Status
	if entry.Kind != audit.KindModel {
		return r.result(response)
	}
	body, tail := startAndTail(response)
	if tail == nil && response == fresh.Response {
		tail = fresh.Tail
	}
	var answer model.Answer
	if r.brief {
		answer.Model = model.NameIn(response.Header, body)
	} else {
		answer = model.Read(response.Header, body, tail, tail != nil || response.Partial)
	}
	if response == fresh.Response { // a replay or a stale answer has cost nothing
		entry.InputTokens, entry.OutputTokens = answer.InputTokens, answer.OutputTokens
	}
	if r.showsModel(r.resultPaths(body)) {
		entry.Model = cmp.Or(r.learned.Short(answer.Model), entry.Model)
	}
	if r.brief {
		return nil, nil
	}
	switch both := slices.Concat(body, answer.Joined); {
	case answer.Joined == nil:
		return r.result(response, tokenPaths...)
	case len(redact.Mentioned(r.resultPaths(both), both)) > 0:
		// The paths lead into the events, in whose pieces no secret can be recognised, and do not fit the joined text.
		return []byte(`{"streamed":true,"text":"[redacted]"}`), nil
	default:
		return r.result(&call.Response{Status: response.Status, Header: http.Header{"Content-Type": {"application/json"}}, Body: answer.Joined})
	}
}

// tokenPaths are the places at which a whole answer repeats its text token by token, with their probabilities.
var tokenPaths = [][]string{
	{"choices", "logprobs", "*"}, {"output", "content", "logprobs", "*"}, {"logprobs", "*"}, {"candidates", "logprobsResult"},
}

// startAndTail returns a response's body, decompressed. If that is too long to hold, it returns its start and its end.
func startAndTail(response *call.Response) (start []byte, tail model.Tail) {
	codings := coding.Of(response.Header)
	if len(codings) == 0 {
		return response.Body, nil
	}
	decoder, err := coding.NewReader(bytes.NewReader(response.Body), codings)
	if err != nil {
		return nil, nil
	}
	start, _ = io.ReadAll(io.LimitReader(decoder, maxDecoded)) // what could be read is enough
	_, _ = tail.Write(start)                                   // the counts may stand across the cut
	if n, _ := io.Copy(&tail, io.LimitReader(decoder, maxModelAnswer)); n == 0 {
		return start, nil
	}
	return start, tail
}
