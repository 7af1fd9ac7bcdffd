package proxy

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// answersHeader is stored with a result, and digests the answers to input_required
// that led to it. They cannot be content, or a retry of the first round would not
// find the action.
const answersHeader = "Toolgw-Answers"

// tasksExtension is the capability that lets a stateless server answer with a task.
const tasksExtension = "io.modelcontextprotocol/tasks"

// answers digests the call's inputResponses, if it has any.
func (x *exchange) answers() string {
	if !x.is(protocol.CallTool) || len(x.message.Params.Object("inputResponses")) == 0 {
		return ""
	}
	answers := x.message.Params.Get("inputResponses").Clone()
	_ = answers.Format(jsontext.ReorderRawObjects(true)) // or else spelling counts too
	return x.keys.Name("mcp answers", string(answers))
}

// fit keeps an earlier action's result from passing for what it is not: the outcome
// of other answers, or the end of a task that has only begun.
func (x *exchange) fit(a call.Answer) call.Answer {
	if a.Response == nil || !a.Replayed && a.Problem == nil {
		return a
	}
	if answers := x.answers(); answers != "" && answers != a.Response.Header.Get(answersHeader) {
		p := call.Refuse(call.Duplicate, "This call was not sent, and its answers were not used: the same action was already done with other answers.")
		if a.Problem != nil {
			p.DuplicateOf = a.Problem.DuplicateOf
		}
		a.Problem = p
	} else if a.Replayed && taskID(a.Response.Body) != "" && !x.takesTask() {
		a.Problem = call.Refuse(call.Duplicate, "This action was already sent. It was not done again.")
		a.Problem.Outcome = a.Outcome
	}
	return a
}

// taskID returns the task that a result begins, in either era, or "".
func taskID(body []byte) string {
	result, _ := protocol.ParseObject(body)
	return cmp.Or(result.Object("task").Text("taskId"), result.Text("taskId"))
}

// earlierResult says what came of an earlier action.
func earlierResult(body []byte) string {
	if id := taskID(body); id != "" {
		return "It began the task " + httpio.Excerpt(&call.Response{Body: []byte(id)}) + ", which may still be running or may have failed."
	}
	return "Its result was: " + httpio.Excerpt(&call.Response{Body: []byte(resultText(body))})
}

// resultText returns what a model would have read of a result. Structured content is added
// unless the text has it already, as JSON.
func resultText(body []byte) string {
	result, _ := protocol.ParseObject(body)
	var texts []string
	for _, item := range result.List("content") {
		block, _ := protocol.ParseObject(item)
		texts = append(texts, cmp.Or(block.Text("text"), block.Text("uri"), "["+block.Text("type")+"]"))
	}
	if structured := result.Get("structuredContent"); structured != nil && !slices.ContainsFunc(texts, func(text string) bool { return isSameJSON(text, structured) }) {
		texts = append(texts, string(structured))
	}
	return cmp.Or(strings.Join(texts, "\n"), string(result.Without("content", "_meta").JSON()))
}

func isSameJSON(text string, value jsontext.Value) bool {
	a, b := jsontext.Value(text), value.Clone()
	return a.Canonicalize() == nil && b.Canonicalize() == nil && bytes.Equal(a, b)
}

// withEarlier returns a result that begins with a notice, and goes on with all that the notice
// does not quote of an earlier result: structured content, links, images and long texts.
func withEarlier(notice string, earlier *call.Response) protocol.Object {
	if earlier == nil || taskID(earlier.Body) != "" {
		return textResult(notice)
	}
	result, _ := protocol.ParseObject(earlier.Body)
	if result.Get("content") == nil && result.Get("structuredContent") == nil {
		return textResult(notice) // it was an error, which the notice quotes
	}
	blocks := []jsontext.Value{textBlock(notice)}
	for _, item := range result.List("content") {
		if block, _ := protocol.ParseObject(item); block.Text("type") != "text" || !strings.Contains(notice, block.Text("text")) {
			blocks = append(blocks, item)
		}
	}
	return result.With("content", protocol.List(blocks...))
}

func (x *exchange) asksForTask() bool {
	task := x.message.Params.Get("task").Kind()
	return task != 0 && task != 'n'
}

func (x *exchange) takesTask() bool {
	return x.asksForTask() || x.capabilities().Object("extensions").Get(tasksExtension) != nil
}

func (x *exchange) capabilities() protocol.Object {
	return x.message.Params.Object("_meta").Object(protocol.MetaCapabilities)
}

// declineTasks takes back a stateless client's offer to accept a task for a result.
func (x *exchange) declineTasks() {
	capabilities := x.capabilities()
	if extensions := capabilities.Object("extensions"); extensions.Get(tasksExtension) != nil {
		capabilities = capabilities.With("extensions", extensions.Without(tasksExtension).JSON())
		x.message = x.message.With("params", x.message.Params.WithMeta(protocol.MetaCapabilities, capabilities.JSON()).JSON())
	}
}
