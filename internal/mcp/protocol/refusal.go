package protocol

// TurnsDown reports whether an error code is one of JSON-RPC's own, with which a server rejects a
// request before it acts. Any other error may have come after it acted.
func TurnsDown(code int) bool {
	return code == ParseError || code == InvalidRequest || code == MethodNotFound || code == InvalidParams
}
