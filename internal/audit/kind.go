package audit

// Kind marks a call that does none of a run's work, although its method makes it a write.
type Kind string

// The kinds. Every other call has none.
const (
	// KindModel is a call that asks a language model.
	KindModel Kind = "model"
	// KindTrace is an upload of the traces, metrics or logs of an agent's SDK.
	KindTrace Kind = "trace"
	// KindSignIn is a request for an OAuth token, or another call by which an agent signs in or out.
	KindSignIn Kind = "sign_in"
)
