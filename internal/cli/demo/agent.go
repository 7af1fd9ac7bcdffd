package demo

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/httpio"
)

// An agent makes the same plain HTTP calls on both sides, with no idempotency key.
type agent struct {
	side       *side
	credential string
}

// An answer is what an agent got. It is zero if nothing came back.
type answer struct {
	status   int
	replayed bool
	fallback string
	body     string
}

func (a *agent) refund(ctx context.Context, r refund) answer {
	body, err := json.Marshal(r)
	if err != nil {
		return answer{}
	}
	return a.call(ctx, http.MethodPost, "/refunds", body)
}

// refundAndHangUp drops the connection after the API has paid, and before it answers.
func (a *agent) refundAndHangUp(ctx context.Context, r refund) answer {
	connection, drop := context.WithCancel(ctx)
	defer drop()
	gone := make(chan struct{})
	defer close(gone)
	a.side.api.afterNextPayment(func() { drop(); <-gone })
	return a.refund(connection, r)
}

func (a *agent) balance(ctx context.Context) answer {
	return a.call(ctx, http.MethodGet, "/balance", nil)
}

func (a *agent) call(ctx context.Context, method, path string, body []byte) answer {
	return a.send(ctx, method, a.side.url+path, body)
}

func (a *agent) send(ctx context.Context, method, url string, body []byte) answer {
	request, err := http.NewRequestWithContext(ctx, method, url, bytes.NewReader(body))
	if err != nil {
		return answer{}
	}
	request.Header.Set("Authorization", "Bearer "+a.credential)
	request.Header.Set("Content-Type", "application/json")
	a.side.calls.Add(1)
	response, err := a.side.client.Do(request)
	if err != nil {
		return answer{}
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	if err != nil {
		return answer{}
	}
	return answer{
		status:   response.StatusCode,
		replayed: response.Header.Get(httpio.ReplayedHeader) == "true",
		fallback: response.Header.Get(httpio.FallbackHeader),
		body:     string(body),
	}
}

// approvalID is empty unless the call waits for an operator.
func (a answer) approvalID() string {
	var problem httpio.ProblemBody
	if json.Unmarshal([]byte(a.body), &problem) != nil {
		return ""
	}
	return problem.ApprovalID
}

// String gives the status, and what the gateway added to it.
func (a answer) String() string {
	var problem httpio.ProblemBody
	switch {
	case a.status == 0:
		return "no answer"
	case a.replayed:
		return fmt.Sprintf("%d replayed", a.status)
	case json.Unmarshal([]byte(a.body), &problem) == nil && problem.Code != "":
		return fmt.Sprintf("%d %s", a.status, problem.Code)
	default:
		return fmt.Sprintf("%d %s", a.status, strings.ToLower(http.StatusText(a.status)))
	}
}
