package call

import (
	"bytes"
	"io"
)

// Body is a call's content. It is in memory or, if it is too large for that, spooled to disk.
// The adapter reads it into Args once, and the fingerprint, the rules and the approval all
// go by that one reading.
type Body struct {
	// Bytes is the body, decompressed if that could be done. It is nil for an Upload.
	Bytes  []byte
	Upload *Upload
	// Args is the body as one JSON value, if it is JSON or a form.
	Args []byte
	// Digest stands for an Upload or a multipart body that gave no Args. It is the same for
	// equal content, whatever its compression or its multipart boundary.
	Digest []byte
	// ParseErr says why the body passes as plain bytes: it is too large to hold, or is not what
	// its headers claim. If a policy reads the body, that also makes the call malformed.
	ParseErr error
	// Verbatim is set for a document in which every byte counts, even if it has Args.
	Verbatim bool
}

// Upload is a body that can only be read as a stream.
type Upload struct {
	Size int64 // before decompression
	// Open reads what Body.Bytes would hold, from its start. It works until the call has been answered.
	Open func() io.Reader
}

// JSONBody returns a body that is one JSON value.
func JSONBody(value []byte) Body { return Body{Bytes: value, Args: value} }

// Opaque reports whether the body may hold arguments that the gateway could not read.
func (b *Body) Opaque() bool { return b.ParseErr != nil && b.Args == nil }

// FormArgs reports whether Args was made from a form's fields. JSON stands in Args as it does in Bytes.
func (b *Body) FormArgs() bool { return !bytes.HasSuffix(b.Bytes, b.Args) }
