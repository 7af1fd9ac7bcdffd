package protocol

// TurnsDown reports whether an error code is one of JSON-RPC's own, with which a server turns a
// request down before it acts. Any other error may have come after.
func TurnsDown(code int) bool {
	return code == ParseError || code == InvalidRequest || code == MethodNotFound || code == InvalidParams
}
