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
	// maxInflation is the highest compression ratio that is decoded, so that a small body cannot
	// cause much work. Gzip cannot exceed it.
	maxInflation = 1100
)

// uploadedForm bounds the text that is kept of a multipart form that is too large for memory.
var uploadedForm = formBounds{value: 64 << 10, total: 1 << 20}

// summarize describes a body that is not parsed in memory. It reads the body as a stream, and sets
// Call.Body.Upload in place of Bytes. A multipart form also gets Args, in which each file is a
// digest. Any other body gets a Digest.
func (b *requestBody) summarize(c *call.Call) *call.Problem {
	c.Body.Bytes, c.Body.Upload = nil, &call.Upload{Size: b.raw.Size(), Open: b.content}
	if httpio.MediaType(c.Header) == multipartType {
		c.Body.Args, _ = multipartArgs(c.Header, b.content(), uploadedForm) // a broken form gets a digest
		if c.Body.Args != nil {
			return nil
		}
	}
	// The digest is of the decompressed bytes. Gzip writes the time into its header, so a retry's
	// compressed bytes may differ.
	digest, err := digestOf(b.content(), boundaryOf(c.Header))
	if err != nil {
		b.undecoded = true
		digest, err = digestOf(b.content(), boundaryOf(c.Header))
	}
	if err != nil {
		return call.CannotAsk("its disk", err)
	}
	c.Body.Digest = digest
	return nil
}

// decompress returns a reader of the decoded body. That fails once it has given more than
// requests.max_upload, or than maxInflation allows.
func decompress(body *spool.Body, h http.Header, limits *config.Requests) io.Reader {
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
			size, used = size+len(before), used+len(before)
			if found {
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

// eachWindow calls look for each part of a stream, in order. look must search window[:end], and
// may read on for up to ahead bytes to complete a match. It returns how many bytes it has
// consumed, which is at least end.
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
