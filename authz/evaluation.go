package authz

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/expr"
	"github.com/toolgw/toolgw/internal/config/route"
	"github.com/toolgw/toolgw/internal/redact"
)

// evaluation is the body of an AuthZEN access evaluation request. Apart from Context it is the
// same for equal calls, which makes it the key of the cache.
type evaluation struct {
	Subject entity[callerFacts] `json:"subject"`
	Action  struct {
		Name       string `json:"name"`
		Properties struct {
			Effect call.Effect `json:"effect"`
		} `json:"properties"`
	} `json:"action"`
	Resource entity[callFacts] `json:"resource"`
	Context  evaluationContext `json:"context"`
}

type entity[Facts any] struct {
	Type       string `json:"type"`
	ID         string `json:"id"`
	Properties Facts  `json:"properties"`
}

// callerFacts describes the caller. It leaves out the earlier actors of a delegation chain,
// because RFC 8693 forbids using them in an access decision.
type callerFacts struct {
	User   string   `json:"user"`
	Issuer string   `json:"issuer"`
	Scopes []string `json:"scopes"`
	Run    string   `json:"run"`
}

type callFacts struct {
	Upstream string              `json:"upstream"`
	Tool     string              `json:"tool"`
	Method   string              `json:"method"`
	Path     string              `json:"path"`
	Params   map[string]string   `json:"params"`
	Query    map[string][]string `json:"query"`
	Args     jsontext.Value      `json:"args,omitzero"`
	// Masked lists the values that are hidden, as JSON pointers.
	Masked []string `json:"masked"`
	// UnreadBody marks a body that is neither JSON nor a form.
	UnreadBody bool `json:"unread_body"`
}

type evaluationContext struct {
	CallID string    `json:"call_id"`
	Time   time.Time `json:"time"`
}

// newEvaluation describes a call for the decision point. It refuses the call if the decision
// point would see something different from what the upstream gets.
func newEvaluation(c *call.Call, tool *config.Tool, r *redact.Redactor) (*evaluation, *call.Problem) {
	path, pathErr := route.Split(c.Path)
	query, queryErr := readPlainQuery(c.Query)
	if err := cmp.Or(c.Malformed, pathErr, queryErr, expr.For(c).CheckArgs()); err != nil {
		return nil, call.Refusef(call.BadRequest, "This call was not sent, because %v.", err)
	}
	facts := callFacts{
		Upstream: c.Upstream, Tool: c.Tool, Method: c.Method, Path: path.String(), Params: c.Params,
		UnreadBody: c.Body.Args == nil && len(c.Body.Bytes) > 0,
	}
	if tool.Upstream.MCP == nil { // some servers take "delete" for DELETE
		facts.Method = strings.ToUpper(c.Method)
	}
	hidden := tool.Hidden()
	v := callRedactor{redactor: r}
	var errs [3]error
	errs[0] = v.path(facts.Path)
	facts.Query, errs[1] = v.query(query, hidden.Query)
	if !facts.UnreadBody {
		facts.Args, errs[2] = v.args(c.Body.Args, hidden.Args)
	}
	if err := cmp.Or(errs[:]...); err != nil {
		problem := call.Refusef(call.Denied, "This call was not sent, because %v. Send it without that, or ask an operator.", err)
		problem.Next = call.Fix
		return nil, problem
	}
	facts.Masked = v.masked

	who := &c.Caller
	e := &evaluation{
		Subject:  entity[callerFacts]{"agent", who.Agent, callerFacts{who.User, who.Issuer, who.Scopes, c.Run}},
		Resource: entity[callFacts]{"upstream", c.Upstream, facts},
	}
	if c.Tool != "" {
		e.Resource.Type, e.Resource.ID = "tool", c.Upstream+"."+c.Tool
	}
	e.Action.Name, e.Action.Properties.Effect = cmp.Or(c.Tool, facts.Method), c.Effect
	return e, nil
}

func (e *evaluation) encode() []byte {
	// This cannot fail: the args are valid JSON, and invalid UTF-8, which only the run can
	// hold, is allowed.
	text, _ := json.Marshal(e, json.Deterministic(true), jsontext.AllowInvalidUTF8(true))
	return text
}

// readPlainQuery refuses a query that upstreams could read in different ways.
func readPlainQuery(raw string) (url.Values, error) {
	query, err := url.ParseQuery(raw)
	if plain, _ := url.QueryUnescape(raw); err != nil || !utf8.ValidString(plain) {
		return nil, errors.New("its query is malformed")
	}
	seen := make(map[string]bool, len(query))
	for name := range query {
		folded := strings.ToLower(strings.ToUpper(name))
		if seen[folded] {
			return nil, errors.New("its query has names that differ only in case")
		}
		seen[folded] = true
	}
	return query, nil
}
