//go:build everyday

package everyday

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"testing"
)

func startEtcd(t *testing.T) httpService {
	address, peer := freeAddress(t), "http://"+freeAddress(t)
	s := httpService{
		url: "http://" + address, header: http.Header{"Content-Type": {"application/json"}},
		normalize: without(`header|.*revision|version|ID|lease`),
	}
	serve(t, command(t, t.TempDir(), "etcd", "--listen-client-urls", s.url, "--advertise-client-urls", s.url,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer), address)
	(&httpClient{t: t, service: s, base: s.url}).await("/health", `"true"`)
	return s
}

// encoded returns a key or a value as etcd's JSON gateway takes it.
func encoded(s string) string { return `"` + base64.StdEncoding.EncodeToString([]byte(s)) + `"` }

func putKey(c *httpClient, value string) {
	c.post("/v3/kv/put", fmt.Sprintf(`{"key":%s,"value":%s}`, encoded(c.name), encoded(value)))
}

func readKey(c *httpClient) { c.post("/v3/kv/range", `{"key":`+encoded(c.name)+`}`) }

func TestEtcd(t *testing.T) {
	runHTTP(t, startEtcd, []httpSequence{
		{name: "turn a flag on, off and on", state: readKey, perform: func(c *httpClient) {
			for _, value := range []string{"on", "off", "on"} {
				putKey(c, value)
				readKey(c)
			}
		}},
		{name: "put, delete and put a key", state: readKey, perform: func(c *httpClient) {
			putKey(c, "10.0.0.7")
			c.post("/v3/kv/deleterange", `{"key":`+encoded(c.name)+`}`)
			putKey(c, "10.0.0.7")
		}},
		{name: "grant, revoke and grant a lease", doubles: true, state: func(c *httpClient) { c.post("/v3/lease/leases", `{}`) }, perform: func(c *httpClient) {
			lease := field(c.post("/v3/lease/grant", `{"TTL":600}`), "/ID")
			c.post("/v3/lease/revoke", `{"ID":"`+lease+`"}`)
			c.post("/v3/lease/grant", `{"TTL":600}`)
		}},
	})
}
