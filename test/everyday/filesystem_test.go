//go:build everyday

package everyday

import (
	"fmt"
	"testing"
)

func TestFilesystem(t *testing.T) {
	write := func(c *mcpClient, text string) {
		c.write("write_file", fmt.Sprintf(`{"path":"$DIR/app.py","content":%q}`, text))
	}
	edit := func(c *mcpClient, from, to string) {
		c.write("edit_file", fmt.Sprintf(`{"path":"$DIR/app.py","edits":[{"oldText":%q,"newText":%q}]}`, from, to))
	}
	read := func(c *mcpClient) { c.call("read_text_file", `{"path":"$DIR/app.py"}`) }
	runMCP(t, "server-filesystem", []mcpSequence{
		{name: "edit, undo and edit", perform: func(c *mcpClient) {
			write(c, "retries = 3\n")
			for _, change := range [][2]string{{"= 3", "= 5"}, {"= 5", "= 3"}, {"= 3", "= 5"}} {
				edit(c, change[0], change[1])
				read(c)
			}
		}},
		{name: "insert a line, take it out and insert it", doubles: true, perform: func(c *mcpClient) {
			const before, after = "import os\n", "import os\nimport sys\n"
			write(c, before)
			edit(c, before, after)
			edit(c, after, before)
			edit(c, before, after)
			read(c)
		}},
		{name: "write, overwrite and write back", perform: func(c *mcpClient) {
			for _, text := range []string{"# ******** v1 ********\n", "# ******** v2 ********\n", "# ******** v1 ********\n"} {
				write(c, text)
				read(c)
			}
		}},
		{name: "move there, back and there", perform: func(c *mcpClient) {
			write(c, "retries = 3\n")
			c.write("create_directory", `{"path":"$DIR/src"}`)
			for _, move := range [][2]string{{"app.py", "src/app.py"}, {"src/app.py", "app.py"}, {"app.py", "src/app.py"}} {
				c.write("move_file", fmt.Sprintf(`{"source":"$DIR/%s","destination":"$DIR/%s"}`, move[0], move[1]))
				c.call("list_directory", `{"path":"$DIR/src"}`)
			}
		}},
	})
}
