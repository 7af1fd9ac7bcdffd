//go:build everyday

package everyday

import (
	"net/http"
	"testing"
)

func startMeilisearch(t *testing.T) httpService {
	address := freeAddress(t)
	serve(t, command(t, t.TempDir(), "meilisearch", "--http-addr", address, "--no-analytics"), address)
	return httpService{
		url: "http://" + address, header: http.Header{"Content-Type": {"application/json"}},
		normalize: without(`taskUid|.*At|processingTimeMs`),
	}
}

// change sends a write to the sequence's index, and waits for the task that it starts.
func change(c *httpClient, method, path, body string) {
	task := field(c.call(method, "/indexes/"+c.name+path, body), "/taskUid")
	c.await("/tasks/"+task, `"status":"(succeeded|failed)"`)
}

func search(c *httpClient) { c.post("/indexes/"+c.name+"/search", `{"q":"lamp"}`) }

func TestMeilisearch(t *testing.T) {
	const deskLamp, floorLamp = `[{"id":1,"name":"desk lamp","price":20}]`, `[{"id":2,"name":"floor lamp","price":60}]`
	runHTTP(t, startMeilisearch, []httpSequence{
		{name: "search, add and search", state: search, perform: func(c *httpClient) {
			for _, lamp := range []string{deskLamp, floorLamp} {
				change(c, "POST", "/documents", lamp)
				search(c)
			}
		}},
		{name: "add, delete and add a document", state: search, perform: func(c *httpClient) {
			change(c, "POST", "/documents", deskLamp)
			change(c, "DELETE", "/documents/1", "")
			change(c, "POST", "/documents", deskLamp)
		}},
		{name: "change a setting and change it back", state: search, perform: func(c *httpClient) {
			change(c, "POST", "/documents", deskLamp)
			for _, shown := range []string{`["name"]`, `["name","price"]`, `["name"]`} {
				change(c, "PATCH", "/settings", `{"displayedAttributes":`+shown+`}`)
				search(c)
			}
		}},
	})
}
