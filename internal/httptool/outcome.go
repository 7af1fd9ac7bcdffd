package httptool

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/coding"
	"github.com/toolgw/toolgw/internal/route"
	"github.com/toolgw/toolgw/internal/wire"
)

// passing lists the refusals that say nothing about the request itself, so the
// same request may succeed later.
var passing = []int{
	http.StatusUnauthorized, http.StatusForbidden, http.StatusRequestTimeout, http.StatusConflict,
	http.StatusTooEarly, http.StatusTooManyRequests,
}

func (x *exchange) classify(response *http.Response) call.Result {
	switch status := response.StatusCode; {
	case status == http.StatusTemporaryRedirect, status == http.StatusPermanentRedirect:
		return call.Result{Outcome: call.NotRun}
	case status < http.StatusBadRequest:
		return call.Result{Outcome: call.Done}
	case status < http.StatusInternalServerError:
		return call.Result{Outcome: call.Failed, Final: !slices.Contains(passing, status)}
	case slices.Contains(x.tool.NotRunOn, status):
		return call.Result{Outcome: call.NotRun, Faulty: true, RetryAfter: wire.RetryAfter(response.Header)}
	default:
		return call.Result{Outcome: call.Unknown, Faulty: true, RetryAfter: wire.RetryAfter(response.Header)}
	}
}

// made names what a POST created: its Location, and its path plus the result's id.
func (x *exchange) made(location string, response *call.Response) []string {
	var candidates, made []string
	if location != "" {
		candidates = append(candidates, location)
	}
	var result struct {
		ID jsontext.Value `json:"id"`
	}
	body, err := coding.Decode(response.Body, coding.Of(response.Header), x.config.Requests.MaxStored)
	if err == nil && json.Unmarshal(body, &result, wire.Lenient) == nil {
		id := []byte(result.ID)
		if result.ID.Kind() == '"' {
			id, _ = jsontext.AppendUnquote(nil, id)
		}
		if len(id) > 0 {
			candidates = append(candidates, x.path+"/"+url.PathEscape(string(id)))
		}
	}
	for _, candidate := range candidates {
		if path, err := route.Split(candidate); err == nil {
			made = append(made, path.String())
		}
	}
	return slices.Compact(made)
}
