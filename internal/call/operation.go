package call

// Protocol is a way of naming an operation other than by a path.
type Protocol string

// The protocols.
const (
	MCP     Protocol = "mcp"
	JSONRPC Protocol = "json-rpc"
	XMLRPC  Protocol = "xml-rpc"
	GraphQL Protocol = "graphql"
	SOAP    Protocol = "soap"
	AWS     Protocol = "aws"
)

// Operation is what a call asks for, where its body or a header says so. It is zero for a
// call that goes by its method and path.
type Operation struct {
	Protocol Protocol
	// Names has one entry, or one for each request of a batch.
	Names []string
	// Args is the operation's arguments as JSON, if they are not simply the call's.
	Args []byte
	// Header is the header that names the operation, if one does.
	Header string
	// When is a condition with which a tool in the config would match this operation and no
	// other. It is empty if there is none.
	When string
	// IsTool is set if the operation's name is the tool's name, so that it needs no When.
	IsTool bool
	// Unclear is set if the name may not tell what the call does, as with a JSON Patch.
	Unclear bool
}
