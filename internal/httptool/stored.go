package httptool

import (
	"bytes"
	"io"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio/coding"
)

// writeStored gives the agent an answer that was meant for an earlier request, in
// an encoding that this one accepts.
func (x *exchange) writeStored(response *call.Response) {
	w, r := x.w, x.r
	x.copyHeader(response.Header)
	var body io.Reader = bytes.NewReader(response.Body)
	if codings := coding.Of(response.Header); len(codings) > 0 && !coding.Accepted(r.Header, codings) {
		if decoded, err := coding.NewReader(bytes.NewReader(response.Body), codings); err == nil {
			body = decoded
			w.Header().Del("Content-Encoding")
			w.Header().Del("Content-Length")
		}
	}
	w.WriteHeader(response.Status)
	if _, err := io.Copy(w, body); err != nil && len(response.Body) > 0 {
		panic(http.ErrAbortHandler)
	}
}
