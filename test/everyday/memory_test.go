//go:build everyday

package everyday

import "testing"

func TestMemory(t *testing.T) {
	const (
		entities = `{"entities":[{"name":"Ann","entityType":"person","observations":[]},{"name":"Acme","entityType":"company","observations":[]}]}`
		relation = `{"relations":[{"from":"Ann","to":"Acme","relationType":"works_at"}]}`
		fact     = `{"observations":[{"entityName":"Ann","contents":["Is on leave"]}]}`
	)
	runMCP(t, "server-memory", []mcpSequence{
		{name: "create, delete and create entities", perform: func(c *mcpClient) {
			c.write("create_entities", entities)
			c.write("delete_entities", `{"entityNames":["Ann","Acme"]}`)
			c.call("read_graph", `{}`)
			c.write("create_entities", entities)
			c.call("read_graph", `{}`)
		}},
		{name: "create, delete and create a relation", perform: func(c *mcpClient) {
			c.write("create_entities", entities)
			for _, tool := range []string{"create_relations", "delete_relations", "create_relations"} {
				c.write(tool, relation)
				c.call("open_nodes", `{"names":["Ann","Acme"]}`)
			}
		}},
		{name: "add and delete an observation, twice", perform: func(c *mcpClient) {
			c.write("create_entities", entities)
			for range 2 {
				c.write("add_observations", fact)
				c.call("search_nodes", `{"query":"leave"}`)
				c.write("delete_observations", `{"deletions":[{"entityName":"Ann","observations":["Is on leave"]}]}`)
				c.call("search_nodes", `{"query":"leave"}`)
			}
		}},
	})
}
