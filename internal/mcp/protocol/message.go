package protocol

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// The error codes of JSON-RPC and of MCP.
const (
	ParseError         = -32700
	InvalidRequest     = -32600
	MethodNotFound     = -32601
	InvalidParams      = -32602
	InternalError      = -32603
	ResourceNotFound   = -32002
	HeaderMismatch     = -32020
	MissingCapability  = -32021
	UnsupportedVersion = -32022
	URLElicitation     = -32042
)

// Message is a request, a notification or a response.
type Message struct {
	// Raw is the message as it came, or as it was made.
	Raw    jsontext.Value
	ID     jsontext.Value // nil for a notification
	Method string         // empty for a response
	Params Object
	Result jsontext.Value
	Error  Object

	members Object
}

// Parse reads any JSON object as a message, as a forgiving client would. Check validates it.
func Parse(text []byte) (*Message, error) {
	members, err := ParseObject(text)
	if err != nil {
		return nil, err
	}
	return fromMembers(members, text), nil
}

// ParseAll returns the message in text, or those of a batch. It skips what is neither.
func ParseAll(text []byte) []*Message {
	items := []jsontext.Value{text}
	if items[0].Kind() == '[' {
		items = ParseList(text)
	}
	var messages []*Message
	for _, item := range items {
		if m, err := Parse(item); err == nil {
			messages = append(messages, m)
		}
	}
	return messages
}

func fromMembers(members Object, raw jsontext.Value) *Message {
	return &Message{
		Raw: raw, ID: members.Get("id"), Method: members.Text("method"), Params: members.Object("params"),
		Result: members.Get("result"), Error: members.Object("error"), members: members,
	}
}

func build(members ...Member) *Message {
	o := slices.DeleteFunc(append(Object{{"jsonrpc", Quote("2.0")}}, members...), func(m Member) bool { return m.Value == nil })
	return fromMembers(o, o.JSON())
}

// Request returns a request, or a notification if id is nil.
func Request(id jsontext.Value, method string, params Object) *Message {
	return build(Member{"id", id}, Member{"method", Quote(method)}, Member{"params", params.JSON()})
}

// Success returns a response with a result.
func Success(id, result jsontext.Value) *Message {
	return build(Member{"id", id}, Member{"result", result})
}

// Failure returns a response with an error. id and data may be nil.
func Failure(id jsontext.Value, code int, message string, data jsontext.Value) *Message {
	failure := Object{{"code", jsontext.Value(strconv.Itoa(code))}, {"message", Quote(message)}}
	if data != nil {
		failure = failure.With("data", data)
	}
	if id == nil {
		id = jsontext.Value("null")
	}
	return build(Member{"id", id}, Member{"error", failure.JSON()})
}

// With returns the message with one of its members, such as "id", replaced.
func (m *Message) With(name string, value jsontext.Value) *Message {
	members := m.members.With(name, value)
	return fromMembers(members, members.JSON())
}

// Bare returns a response with nothing but its id and its error, or else its result.
func (m *Message) Bare() *Message {
	if m.Error != nil {
		return build(Member{"id", m.ID}, Member{"error", m.Error.JSON()})
	}
	return Success(m.ID, m.Result)
}

// IsRequest reports whether the message needs a response.
func (m *Message) IsRequest() bool { return m.Method != "" && m.ID != nil }

// IsResponse reports whether the message has a result or an error, and no method.
func (m *Message) IsResponse() bool { return m.Method == "" && (m.Result != nil || m.Error != nil) }

// Answers reports whether the message is the response to a request's id.
func (m *Message) Answers(id jsontext.Value) bool { return m.IsResponse() && IDKey(m.ID) == IDKey(id) }

// Code returns the code of an error, or zero.
func (m *Message) Code() int {
	code, _ := strconv.Atoi(string(m.Error.Get("code")))
	return code
}

const maxID = 256

// Check fails for a message that is not JSON-RPC, or that two programs could read
// differently. The error completes "This call was not sent, because".
func (m *Message) Check() error {
	if err := m.checkWidth(); err != nil {
		return err
	}
	if err := checkNames(m.members, "jsonrpc", "id", "method", "params", "result", "error"); err != nil {
		return err
	}
	if err := checkNames(m.Params, "name", "arguments", "uri", "task", "taskId", "inputResponses", Wanted, "_meta"); err != nil {
		return err
	}
	if err := checkNames(m.Params.Object(Wanted), WantedResources, WantedTasks); err != nil {
		return err
	}
	kind, params := m.ID.Kind(), m.members.Get("params").Kind()
	switch {
	case m.members.Text("jsonrpc") != "2.0":
		return errors.New(`its jsonrpc is not "2.0"`)
	case m.members.Get("method") == nil && m.IsResponse():
		return nil
	case m.Method == "", m.Result != nil, m.Error != nil:
		return errors.New("it is not a request, a notification or a response")
	case m.ID != nil && kind != '"' && kind != '0', len(m.ID) > maxID:
		return fmt.Errorf("its id is not a string or a number of up to %d bytes", maxID)
	case params != 0 && params != '{' && params != 'n':
		return errors.New("its params is not an object")
	}
	return nil
}

// checkNames fails if one of the deciding names appears twice, or in another case. A server that
// uses Go's encoding/json would accept "Name" for "name", and so could run another tool than the
// one that the gateway checked.
func checkNames(o Object, deciding ...string) error {
	seen := make([]bool, len(deciding))
	for _, m := range o {
		i := slices.IndexFunc(deciding, func(name string) bool { return strings.EqualFold(name, m.Name) })
		if i < 0 {
			continue
		}
		if seen[i] || m.Name != deciding[i] {
			return fmt.Errorf("the name %q stands twice, or in another case", deciding[i])
		}
		seen[i] = true
	}
	return nil
}
