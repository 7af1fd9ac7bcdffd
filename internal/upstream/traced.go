package upstream

// Traced returns the endpoint for a request whose context has httptrace hooks that must
// be called, such as WroteRequest. Go's transport calls them, and the gateway's own pool
// of connections does not.
func (e *Endpoint) Traced() *Endpoint {
	traced := *e
	traced.pool = nil
	return &traced
}
