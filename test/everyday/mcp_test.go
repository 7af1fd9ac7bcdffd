//go:build everyday

package everyday

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolgw/toolgw/test/rig"
)

// An mcpSequence is a piece of everyday work on a server that keeps its state in a folder.
type mcpSequence struct {
	name    string
	doubles bool
	perform func(*mcpClient)
}

// runMCP starts one of the MCP project's servers anew for each run, as a desktop
// client does: by its own command, or with `toolgw stdio --` before it.
func runMCP(t *testing.T, server string, sequences []mcpSequence) {
	script, err := filepath.Abs(filepath.Join("node_modules", "@modelcontextprotocol", server, "dist", "index.js"))
	must(t, err)
	for _, s := range sequences {
		t.Run(s.name, func(t *testing.T) {
			compareRoutes(t, s.doubles, func(r route) run {
				c := connect(t, script, r)
				defer c.session.Close()
				s.perform(c)
				return run{steps: c.steps, state: contents(t, c.dir), lost: int(c.pipe.lost.Load())}
			})
		})
	}
}

// An mcpClient runs one sequence on one route, and notes what it sees.
type mcpClient struct {
	t       *testing.T
	dir     string
	lossy   bool
	pipe    *lossyPipe
	session *mcp.ClientSession
	steps   []step
}

func connect(t *testing.T, script string, r route) *mcpClient {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	line := []string{"node", script, dir}
	if r.gateway {
		line = append([]string{rig.Binary(), "stdio", "--"}, line...)
	}
	cmd := command(t, dir, line[0], line[1:]...)
	cmd.Env = append(cmd.Env, "MEMORY_FILE_PATH="+filepath.Join(dir, "memory.jsonl"))
	pipe := &lossyPipe{transport: &mcp.CommandTransport{Command: cmd}, cancelled: make(chan struct{}, 1)}
	c := &mcpClient{t: t, dir: dir, lossy: r.lossy, pipe: pipe}
	client := mcp.NewClient(&mcp.Implementation{Name: "everyday", Version: "1"}, nil)
	c.session, err = client.Connect(t.Context(), c.pipe, &mcp.ClientSessionOptions{ProtocolVersion: string(rig.Sessions)})
	if err != nil {
		t.Fatalf("run `make everyday`: %v", err)
	}
	return c
}

// write calls a tool that changes something. If the answer is lost the client gives
// up, which cancels the request, and calls again.
func (c *mcpClient) write(tool, arguments string) {
	if c.lossy {
		ctx, giveUp := context.WithTimeout(c.t.Context(), rig.Patience)
		defer giveUp()
		c.pipe.giveUp.Store(&giveUp)
		if _, err := c.session.CallTool(ctx, c.params(tool, arguments)); err == nil {
			c.t.Fatalf("the answer to %s was not lost", tool)
		}
		// The SDK sends its cancellation in the background. A real model is slow enough that
		// its retry always comes after that.
		rig.Receive(c.t, "the cancellation", c.pipe.cancelled)
	}
	c.call(tool, arguments)
}

func (c *mcpClient) call(tool, arguments string) {
	ctx, cancel := context.WithTimeout(c.t.Context(), rig.Patience)
	defer cancel()
	result, err := c.session.CallTool(ctx, c.params(tool, arguments))
	must(c.t, err)
	text, err := json.Marshal(result, json.Deterministic(true))
	must(c.t, err)
	c.steps = append(c.steps, step{request: tool + " " + arguments, answer: strings.ReplaceAll(string(text), c.dir, "$DIR"), failed: result.IsError})
}

// params puts the server's folder in place of $DIR.
func (c *mcpClient) params(tool, arguments string) *mcp.CallToolParams {
	return &mcp.CallToolParams{Name: tool, Arguments: jsontext.Value(strings.ReplaceAll(arguments, "$DIR", c.dir))}
}

// contents lists the files below a folder, with their text.
func contents(t *testing.T, dir string) string {
	var out strings.Builder
	files := os.DirFS(dir)
	must(t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(files, path)
		fmt.Fprintf(&out, "%s: %q\n", path, text)
		return err
	}))
	return out.String()
}
