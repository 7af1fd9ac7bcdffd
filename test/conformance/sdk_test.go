//go:build conformance

package conformance

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/test/rig"
)

// target is the Target of client.ts.
type target struct {
	Transport string   `json:"transport"`
	URL       string   `json:"url,omitempty"`
	Token     string   `json:"token,omitempty"`
	Command   []string `json:"command,omitempty"`
	Folder    string   `json:"folder,omitempty"`
}

// editsByContent lists the filesystem server's writes as tools, so that the gateway does not
// guess that they are safe to repeat. The edit that the client repeats adds a line each time.
const editsByContent = "unlisted: allow, tools: {edit_file: {}, move_file: {}}"

// TestTypeScriptSDK runs client.ts against real servers. Over HTTP, the client sends a token.
func TestTypeScriptSDK(t *testing.T) {
	t.Run("everything/http", func(t *testing.T) {
		drive(t, behindGateway(t, "http", rig.Config{URL: serveEverything(t, "streamableHttp") + "/mcp", Upstream: "protocol: mcp"}))
	})
	t.Run("everything/sse", func(t *testing.T) {
		drive(t, behindGateway(t, "sse", rig.Config{URL: serveEverything(t, "sse") + "/sse", Upstream: "protocol: mcp"}))
	})
	for name, reach := range map[string]func(t *testing.T, server []string, settings string) target{"command": asUpstream, "stdio": wrapped} {
		t.Run("everything/"+name, func(t *testing.T) {
			drive(t, reach(t, node(t, program(t, "server-everything"), "stdio"), ""))
		})
		t.Run("filesystem/"+name, func(t *testing.T) {
			folder, err := filepath.EvalSymlinks(t.TempDir()) // the server compares real paths
			if err != nil {
				t.Fatal(err)
			}
			to := reach(t, node(t, program(t, "server-filesystem"), folder), editsByContent)
			to.Folder = folder
			drive(t, to)
		})
	}
}

func behindGateway(t *testing.T, transport string, c rig.Config) target {
	return target{Transport: transport, URL: rig.Start(t, c).URL + "/api", Token: rig.Token("typescript")}
}

// asUpstream has a gateway run a server.
func asUpstream(t *testing.T, server []string, settings string) target {
	return behindGateway(t, "http", rig.Config{Upstream: "command: " + encode(t, server) + ", " + settings})
}

// wrapped has the client run a server under `toolgw stdio`.
func wrapped(t *testing.T, server []string, settings string) target {
	line := []string{rig.Binary(), "stdio"}
	if settings != "" {
		file := filepath.Join(t.TempDir(), "toolgw.yaml")
		if err := os.WriteFile(file, []byte("{store: {dir: data}, upstreams: {api: {"+settings+"}}}"), 0o600); err != nil {
			t.Fatal(err)
		}
		line = append(line, "--config", file)
	}
	return target{Transport: "stdio", Command: slices.Concat(line, []string{"--"}, server)}
}

func encode[T target | []string](t *testing.T, value T) string {
	text, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

var passed = regexp.MustCompile(`(?m)^ℹ pass ([1-9]\d*)$`)

func drive(t *testing.T, to target) {
	t.Helper()
	out, err := command(t, node(t, "--test-reporter=spec", "client.ts"), "TARGET="+encode(t, to)).CombinedOutput()
	count := passed.FindSubmatch(out)
	if err != nil || count == nil {
		t.Fatalf("client.ts: %v\n%s", err, out)
	}
	t.Logf("%s tests pass", count[1])
}
