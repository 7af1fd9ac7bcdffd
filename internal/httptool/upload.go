package httptool

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"io"
	"net/http"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/httpio/boundary"
	"github.com/toolgw/toolgw/internal/httpio/coding"
	"github.com/toolgw/toolgw/internal/httpio/spool"
)

const (
	// windowSize is how much of an upload is looked at in one piece.
	windowSize = 64 << 10
	// maxInflation bounds the work that a small compressed body can cause. Gzip stays below it.
	maxInflation = 1100
)

// uploadedForm bounds what is kept in memory of a multipart form that is not held there.
var uploadedForm = formBounds{value: 64 << 10, total: 1 << 20}

// summarize reads a body as a stream, and gives the call an Upload in place of its Body.
// A multipart form also gives Args, in which each file is a digest.
func (x *exchange) summarize(c *call.Call) *call.Problem {
	c.Body.Bytes, c.Body.Upload = nil, &call.Upload{Size: x.body.Size(), Open: func() io.Reader { return x.content(c) }}
	if httpio.MediaType(c.Header) == multipartType {
		if c.Body.Args, _ = multipartArgs(c.Header, x.content(c), uploadedForm); c.Body.Args != nil {
			return nil
		}
	}
	// A digest of the decompressed bytes is the same although gzip writes the time into its header.
	digest, err := digestOf(x.content(c), boundaryOf(c.Header))
	if err != nil {
		x.undecoded = true
		digest, err = digestOf(x.content(c), boundaryOf(c.Header))
	}
	if err != nil {
		return call.CannotAsk("its disk", err)
	}
	c.Body.Digest = digest
	return nil
}

// decompress reads a body without its codings. It fails once that has given more than an upload may hold.
func decompress(body *spool.Body, h http.Header, limits config.Requests) io.Reader {
	codings := coding.Of(h)
	if len(codings) == 0 {
		return body.Reader()
	}
	decoded, err := coding.NewReader(body.Reader(), codings)
	if err != nil {
		return failedReader{err}
	}
	return http.MaxBytesReader(nil, io.NopCloser(decoded), min(limits.MaxUpload, limits.MaxBody+maxInflation*body.Size()))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

func boundaryOf(h http.Header) string { return boundary.Of(h.Get("Content-Type")) }

// digestOf returns the SHA-256 of a stream. With a boundary, it digests the bytes between the
// delimiters and where those stood, so that the boundary itself does not count.
func digestOf(from io.Reader, boundary string) (digest []byte, err error) {
	content, places := sha256.New(), sha256.New()
	if boundary == "" {
		_, err = io.Copy(content, from)
		return content.Sum(nil), err
	}
	delimiter, place, size := []byte("--"+boundary), make([]byte, 8), 0
	err = eachWindow(from, len(delimiter), func(window []byte, end int) (used int) {
		for used < end {
			before, _, found := bytes.Cut(window[used:], delimiter)
			if !found {
				before = window[used:end]
			}
			content.Write(before)
			if size, used = size+len(before), used+len(before); found {
				binary.BigEndian.PutUint64(place, uint64(size))
				places.Write(place)
				used += len(delimiter)
			}
		}
		return used
	})
	sum := sha256.Sum256(places.Sum(content.Sum(nil)))
	return sum[:], err
}

// eachWindow shows a stream to look, a window at a time. Each window but the last has
// ahead more bytes after its end. look returns how many bytes it is done with, at least end.
func eachWindow(from io.Reader, ahead int, look func(window []byte, end int) (used int)) error {
	buffered := bufio.NewReaderSize(from, windowSize)
	for {
		window, err := buffered.Peek(windowSize)
		if errors.Is(err, io.EOF) {
			look(window, len(window))
			return nil
		}
		if err != nil {
			return err
		}
		_, _ = buffered.Discard(look(window, len(window)-ahead)) // they are in the buffer
	}
}
