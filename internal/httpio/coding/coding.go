// Package coding decompresses HTTP bodies by their Content-Encoding: gzip, deflate, br or zstd.
package coding

import (
	"bufio"
	"bytes"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"
)

const (
	maxLayers = 3
	// maxZstdWindow is the most that RFC 9659 lets an HTTP sender use.
	maxZstdWindow = 8 << 20
)

// ErrTooLarge means that the decoded bytes exceed the limit.
var ErrTooLarge = errors.New("the decoded body is too large")

// Of lists the codings of a message, in the order in which they were applied.
func Of(h http.Header) []string {
	var codings []string
	for _, value := range h["Content-Encoding"] {
		for name := range strings.SplitSeq(strings.ToLower(value), ",") {
			name = strings.TrimSpace(name)
			if name != "" && name != "identity" {
				codings = append(codings, name)
			}
		}
	}
	return codings
}

// Known reports whether NewReader can undo all the codings.
func Known(codings []string) bool {
	return len(codings) <= maxLayers && !slices.ContainsFunc(codings, func(name string) bool { return decoders[name] == nil })
}

var decoders = map[string]func(io.Reader) (io.Reader, error){
	"gzip":    newGzip,
	"x-gzip":  newGzip,
	"deflate": newDeflate,
	"br":      func(r io.Reader) (io.Reader, error) { return brotli.NewReader(r), nil },
	"zstd": func(r io.Reader) (io.Reader, error) {
		// With a concurrency of one it starts no goroutine, and needs no Close.
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	},
}

func newGzip(r io.Reader) (io.Reader, error) { return gzip.NewReader(r) }

// newDeflate reads the zlib format, and the bare deflate that some senders use.
func newDeflate(r io.Reader) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	if head, _ := buffered.Peek(2); len(head) == 2 && head[0]&0x0f == 8 && (int(head[0])<<8|int(head[1]))%31 == 0 {
		return zlib.NewReader(buffered)
	}
	return flate.NewReader(buffered), nil
}

// NewReader decodes r as it is read.
func NewReader(r io.Reader, codings []string) (io.Reader, error) {
	if !Known(codings) {
		return nil, fmt.Errorf("the content coding %q is not one of gzip, deflate, br and zstd", strings.Join(codings, ", "))
	}
	for _, name := range slices.Backward(codings) {
		var err error
		r, err = decoders[name](r)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return r, nil
}

// Decode returns up to limit decoded bytes. With an error it returns those that
// it could read. A body with no coding is returned as it is.
func Decode(body []byte, codings []string, limit int64) ([]byte, error) {
	if len(codings) == 0 || len(body) == 0 {
		return body, nil
	}
	r, err := NewReader(bytes.NewReader(body), codings)
	if err != nil {
		return nil, err
	}
	decoded, err := io.ReadAll(io.LimitReader(r, limit+1))
	if int64(len(decoded)) > limit {
		return decoded[:limit], ErrTooLarge
	}
	return decoded, err
}

// Accepted reports whether a request's Accept-Encoding names all the codings. A
// request with no such header is taken to accept none, as most clients mean it.
func Accepted(request http.Header, codings []string) bool {
	weights := map[string]float64{}
	for item := range strings.SplitSeq(strings.ToLower(strings.Join(request["Accept-Encoding"], ",")), ",") {
		name, parameter, _ := strings.Cut(item, ";")
		weight := 1.0
		if q, ok := strings.CutPrefix(strings.TrimSpace(parameter), "q="); ok {
			weight, _ = strconv.ParseFloat(q, 64)
		}
		weights[strings.TrimSpace(name)] = weight
	}
	return !slices.ContainsFunc(codings, func(name string) bool {
		weight, named := weights[name]
		return weight <= 0 && (named || weights["*"] <= 0)
	})
}
