package admin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/httpio"
)

// Client calls an admin API. A refusal is returned as an *Error.
type Client struct {
	URL   string
	Token secret.Text
	HTTP  *http.Client
	// Warn, if set, is told what the API has to say about a change that succeeded, such as that it masked
	// part of the reason.
	Warn func(warning string)
	// Incomplete, if set, is told by List why a page may lack items.
	Incomplete func(why string)
}

// Stream returns the body of a successful answer, for the caller to close.
func (c *Client) Stream(ctx context.Context, method, path string, body []byte) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, strings.TrimRight(c.URL, "/")+path, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("the admin URL is not valid: %w", err)
	}
	request.Header.Set("Content-Type", "application/json")
	// The token does not go in Authorization. If the URL were the agents' listener by mistake,
	// that header could be forwarded to a tool. This one, even when empty, gets the request refused.
	request.Header.Set(httpio.TokenHeader, c.Token.Reveal())
	response, err := c.HTTP.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, fmt.Errorf("no gateway answers at %s: %w", request.URL.Host, failed.Err)
	}
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 && response.Header.Get(httpio.CallIDHeader) == "" {
		if warning, _ := url.PathUnescape(response.Header.Get(warningHeader)); warning != "" && c.Warn != nil {
			c.Warn(warning)
		}
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.Header.Get(httpio.CallIDHeader) != "" {
		return nil, fmt.Errorf("%s is the agents' listener, not the admin one", request.URL.Host)
	}
	var refusal Error
	if json.UnmarshalRead(io.LimitReader(response.Body, maxRequest), &refusal) != nil || refusal.Detail == "" {
		return nil, refusef(response.StatusCode, "%s answered %s", request.URL.Host, response.Status)
	}
	return nil, &refusal
}

func roundTrip[T any](ctx context.Context, c *Client, method, path string, body []byte) (T, error) {
	var answer T
	stream, err := c.Stream(ctx, method, path, body)
	if err != nil {
		return answer, err
	}
	defer stream.Close()
	if err := json.UnmarshalRead(stream, &answer, httpio.Lenient); err != nil {
		return answer, fmt.Errorf("the answer is not from a toolgw admin API: %w", err)
	}
	return answer, nil
}

// Get returns the answer to a GET.
func Get[T any](ctx context.Context, c *Client, path string) (T, error) {
	return roundTrip[T](ctx, c, http.MethodGet, path, nil)
}

// Post sends a request and returns its answer.
func Post[T, Request any](ctx context.Context, c *Client, path string, request Request) (T, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return *new(T), err
	}
	return roundTrip[T](ctx, c, http.MethodPost, path, body)
}

// List walks every page of a list. An error is the last thing it yields.
func List[T any](ctx context.Context, c *Client, path string, query url.Values) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for cursor := ""; ; {
			page, err := Get[Page[T]](ctx, c, path+"?"+query.Encode()+"&cursor="+url.QueryEscape(cursor))
			if err != nil {
				yield(*new(T), err)
				return
			}
			if page.Incomplete != "" && c.Incomplete != nil {
				c.Incomplete(page.Incomplete)
			}
			for _, item := range page.Items {
				if !yield(item, nil) {
					return
				}
			}
			if page.Next == "" {
				return
			}
			cursor = page.Next
		}
	}
}
