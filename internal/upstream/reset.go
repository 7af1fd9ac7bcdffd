package upstream

import (
	"errors"
	"io"
	"net/http"
	"syscall"
)

// isUnframedRefusal reports whether a response is a 4xx with neither a length nor chunks, so
// that only the end of the connection shows where its body ends.
func isUnframedRefusal(r *http.Response) bool {
	return r.StatusCode/100 == 4 && r.ProtoMajor == 1 && r.ContentLength < 0 && r.TransferEncoding == nil && r.Body != http.NoBody
}

// untilReset is the body of such a refusal, for which a reset of the connection counts as the
// end. A server that refuses an upload closes with some of it unread, and its system then
// sends a reset in place of an orderly close.
//
// It must wrap the bytes as they come off the connection. A decompressor above it then notices
// if the reset has cut its stream short, and fails.
type untilReset struct {
	io.ReadCloser
	wasReset bool
}

func (b *untilReset) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if errors.Is(err, syscall.ECONNRESET) {
		b.wasReset = true
		return n, io.EOF
	}
	return n, err
}
