package storm

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

var receiptText = regexp.MustCompile(`receipt_\d+`)

// exchange sends the call that e names, and adds its answer to e.
func (s *storm) exchange(ctx context.Context, a *action, url string, e *event) error {
	request, err := a.request(ctx, url, e)
	if err != nil {
		return err
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	e.CallID, e.Receipt = response.Header.Get(httpio.CallIDHeader), string(receiptText.Find(body))
	switch {
	case httpio.MediaType(response.Header) == "application/problem+json":
		var problem httpio.ProblemBody
		err = json.Unmarshal(body, &problem)
		e.setProblem(problem)
	case a.upstream.mcp:
		err = readResult(body, e)
	case response.StatusCode == http.StatusOK:
		e.Outcome, e.Replayed = call.Done, response.Header.Get(httpio.ReplayedHeader) == "true"
	default:
		e.Outcome, err = call.Failed, fmt.Errorf("%s: %.200s", response.Status, body)
	}
	return err
}

// request builds the HTTP request of one call. Its body cannot be rewound, so net/http never
// resends it without the history knowing.
func (a *action) request(ctx context.Context, url string, e *event) (*http.Request, error) {
	name := e.Call
	header := http.Header{"Content-Type": {"application/json"}, "Authorization": {"Bearer " + a.token}}
	header.Set(callHeader, name)
	if a.run != "" {
		header.Set("Toolgw-Run", a.run)
	}
	if e.Launch != "" {
		header.Set("Toolgw-Launch", e.Launch)
	}
	switch {
	case a.style == refreshed:
		header.Set(credentialHeader, "credential-"+name)
	case a.forwards:
		header.Set(credentialHeader, "credential-"+a.agent)
		header.Set(tenantHeader, "acme")
	}
	key, args := a.key(name), fmt.Sprintf(`"action":%q,"object":%q,"amount":%d,"note":%q`, a.name, a.object, a.amount, e.Note)
	if a.upstream.mcp && a.style == madeUpKey {
		key, args = "", fmt.Sprintf(`%s,"idempotency_key":%q`, args, key)
	}
	path, body := "/"+a.upstream.name+"/"+a.tool, "{"+args+"}"
	if a.upstream.mcp {
		meta := fmt.Sprintf(`%q:%q,%q:{}`, protocol.MetaVersion, protocol.Stateless, protocol.MetaCapabilities)
		if key != "" {
			meta += fmt.Sprintf(`,"toolgw/idempotency-key":%q`, key)
		}
		path, body = "/"+a.upstream.name, fmt.Sprintf(`{"jsonrpc":"2.0","id":%q,"method":"tools/call","params":{"name":%q,"arguments":%s,"_meta":{%s}}}`, name, a.tool, body, meta)
		header.Set("Accept", "application/json, text/event-stream")
		header.Set(protocol.VersionHeader, protocol.Stateless)
		header.Set(protocol.MethodHeader, protocol.CallTool)
		header.Set(protocol.NameHeader, a.tool)
	} else if key != "" {
		header.Set("Idempotency-Key", key)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url+path, strings.NewReader(body))
	if err == nil {
		request.Header, request.GetBody = header, nil
	}
	return request, err
}

// readResult reads the answer to a tools/call, which is JSON or one event of a stream.
func readResult(body []byte, e *event) error {
	type meta struct {
		Problem  httpio.ProblemBody `json:"toolgw/problem"`
		Replayed bool               `json:"toolgw/replayed"`
	}
	var message struct {
		Result *struct {
			IsError bool `json:"isError"`
			Meta    meta `json:"_meta"`
		} `json:"result"`
		Error struct {
			Data meta `json:"data"`
		} `json:"error"`
	}
	if _, data, ok := bytes.Cut(body, []byte("data: {")); ok {
		body = append([]byte("{"), data...)
	}
	if err := json.Unmarshal(body, &message); err != nil {
		return fmt.Errorf("%w in %.200s", err, body)
	}
	problem := message.Error.Data.Problem
	if result := message.Result; result != nil && !result.IsError {
		e.Outcome, e.Replayed = call.Done, result.Meta.Replayed
		return nil
	} else if result != nil {
		problem = result.Meta.Problem
	}
	e.setProblem(problem)
	return nil
}

func (e *event) setProblem(p httpio.ProblemBody) {
	e.Outcome, e.Code, e.ApprovalID, e.detail = cmp.Or(p.Outcome, call.Failed), p.Code, p.ApprovalID, p.Detail
	e.DeliveryID = p.DeliveryID
}
