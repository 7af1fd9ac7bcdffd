//go:build everyday

package everyday

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/test/rig"
)

// An httpService is one running copy of a service.
type httpService struct {
	url    string
	header http.Header
	// normalize removes from a body what differs from run to run.
	normalize func(body string) string
}

// An httpSequence is a piece of everyday work. state reads what it has left behind.
type httpSequence struct {
	name           string
	doubles        bool
	perform, state func(*httpClient)
}

// runHTTP starts a copy of the service for each route, and a gateway if the route has one. All
// sequences share them, as an agent's tasks would.
func runHTTP(t *testing.T, start func(*testing.T) httpService, sequences []httpSequence) {
	clients := map[route]httpClient{}
	for _, r := range routes {
		c := httpClient{service: start(t)}
		c.base = c.service.url
		if r.gateway {
			g := rig.New(t, "--upstream", c.base, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0")
			g.Start()
			c.base = g.URL
		}
		if r.lossy {
			c.proxy = startLossyProxy(t, c.base)
			c.base = c.proxy.url
		}
		clients[r] = c
	}
	for i, s := range sequences {
		t.Run(s.name, func(t *testing.T) {
			compareRoutes(t, s.doubles, func(r route) (played run) {
				c := clients[r]
				c.t, c.name = t, fmt.Sprint("work", i)
				owner := httpClient{t: t, name: c.name, service: c.service, base: c.service.url}
				s.perform(&c)
				s.state(&owner)
				played.steps = c.steps
				for _, read := range owner.steps {
					if read.failed && r == direct {
						t.Fatalf("reading the state: %s: %s", read.request, read.answer)
					}
					played.state += read.answer + "\n"
				}
				if r.lossy {
					played.lost = int(c.proxy.lost.Swap(0))
				}
				return played
			})
		})
	}
}

// An httpClient runs one sequence on one route, and notes what it sees. A failure
// does not stop it, since that is a difference to report.
type httpClient struct {
	t *testing.T
	// name is used in whatever the sequence creates, so that sequences do not collide.
	name    string
	service httpService
	base    string
	proxy   *lossyProxy // nil unless the route is lossy
	steps   []step
}

// call sends a request, and once more if no answer comes.
func (c *httpClient) call(method, path, body string) rig.Reply {
	if method != http.MethodGet {
		c.loseNextAnswer()
	}
	reply, err := c.send(method, path, body)
	if err != nil {
		reply, err = c.send(method, path, body)
	}
	must(c.t, err)
	c.steps = append(c.steps, step{
		request: method + " " + path + " " + body,
		answer:  fmt.Sprint(reply.Status, " ", c.service.normalize(reply.Body)),
		failed:  reply.Status >= http.StatusBadRequest || strings.Contains(reply.Body, "<fault>"),
	})
	return reply
}

func (c *httpClient) get(path string) rig.Reply        { return c.call(http.MethodGet, path, "") }
func (c *httpClient) post(path, body string) rig.Reply { return c.call(http.MethodPost, path, body) }

func (c *httpClient) loseNextAnswer() {
	if c.proxy != nil {
		c.proxy.loseNext.Store(true)
	}
}

// send sends a request once, and notes nothing.
func (c *httpClient) send(method, path, body string) (rig.Reply, error) {
	request, err := http.NewRequestWithContext(c.t.Context(), method, c.base+path, strings.NewReader(body))
	must(c.t, err)
	request.Header = c.service.header.Clone()
	response, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	if err != nil {
		return rig.Reply{}, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return rig.Reply{Status: response.StatusCode, Header: response.Header, Body: string(text)}, err
}

// await polls a path until its answer matches a pattern.
func (c *httpClient) await(path, pattern string) {
	wanted := regexp.MustCompile(pattern)
	rig.Until(c.t, path+" gives "+pattern, func() bool {
		reply, err := c.send(http.MethodGet, path, "")
		return err == nil && wanted.MatchString(reply.Body)
	})
}

// field returns the string or number at a JSON pointer in a reply, or "0".
func field(reply rig.Reply, pointer jsontext.Pointer) string {
	for decoder := jsontext.NewDecoder(strings.NewReader(reply.Body)); ; {
		token, err := decoder.ReadToken()
		if err != nil {
			return "0"
		}
		if decoder.StackPointer() == pointer && !isName(decoder) {
			return token.String()
		}
	}
}

// isName reports whether the token that was just read is the name of a member.
func isName(decoder *jsontext.Decoder) bool {
	kind, length := decoder.StackIndex(decoder.StackDepth())
	return kind == '{' && length%2 == 1
}

// without returns a function that removes from JSON the members whose names match a
// pattern. It leaves other text as it is.
func without(pattern string) func(string) string {
	varying := regexp.MustCompile("^(" + pattern + ")$")
	return func(body string) string {
		if !jsontext.Value(body).IsValid() {
			return body
		}
		var out bytes.Buffer
		decoder, encoder := jsontext.NewDecoder(strings.NewReader(body)), jsontext.NewEncoder(&out)
		for {
			token, err := decoder.ReadToken()
			if err != nil {
				return strings.TrimSpace(out.String())
			}
			// Neither can fail on valid JSON.
			if isName(decoder) && varying.MatchString(token.String()) {
				_ = decoder.SkipValue()
			} else {
				_ = encoder.WriteToken(token)
			}
		}
	}
}
