package upstream

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/andybalholm/brotli"
	"github.com/klauspost/compress/zstd"

	"github.com/toolgw/toolgw/internal/config/secret"
)

const held, hidden = "words-of-the-tool", "tgwxx************"

type encoder interface {
	io.WriteCloser
	Flush() error
}

var encoders = map[string]func(io.Writer) encoder{
	"gzip":    func(w io.Writer) encoder { return gzip.NewWriter(w) },
	"deflate": func(w io.Writer) encoder { return zlib.NewWriter(w) },
	"br":      func(w io.Writer) encoder { return brotli.NewWriter(w) },
	"zstd":    func(w io.Writer) encoder { z, _ := zstd.NewWriter(w); return z },
}

func encode(coding, text string) string {
	var b bytes.Buffer
	w := encoders[coding](&b)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return b.String()
}

func ask(t *testing.T, method string, header http.Header, tool http.HandlerFunc) *http.Response {
	t.Helper()
	e := newEndpoint(serve(t, tool), nil, []secret.Text{secret.New(held)}, nil, nil)
	response, err := e.Do(t.Context(), Request{Method: method, Header: header})
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestACookieWithACredentialIsDropped(t *testing.T) {
	response := ask(t, "GET", http.Header{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Set-Cookie"] = []string{"key=" + held + "; Path=/", "theme=dark"}
	})
	defer response.Body.Close()
	equal(t, "the cookies", strings.Join(response.Header["Set-Cookie"], ","), "theme=dark")
}

func TestCompressedAnswers(t *testing.T) {
	for coding := range encoders {
		clean, dirty := encode(coding, "nothing"), encode(coding, "a "+held+" b")
		long := strings.Repeat("x", maxSearchedDecoded) + held
		for name, c := range map[string]struct {
			method, body, want       string
			chunked, abort           bool
			wantUntouched, wantBreak bool
		}{
			"clean":             {body: clean, want: clean, wantUntouched: true},
			"HEAD":              {method: "HEAD", body: dirty, wantUntouched: true},
			"echo":              {body: dirty, want: "a " + hidden + " b"},
			"echo, far in":      {body: encode(coding, long), want: long[:maxSearchedDecoded] + hidden},
			"chunked":           {body: dirty, chunked: true, want: "a " + hidden + " b"},
			"chunked and empty": {chunked: true},
			"cut short":         {body: dirty[:len(dirty)-2], wantBreak: true},
			"one byte":          {body: dirty[:1], wantBreak: true},
			"broken":            {body: clean, abort: true, wantBreak: true},
			"broken at its end": {body: clean, chunked: true, abort: true, wantBreak: true},
		} {
			t.Run(coding+"/"+name, func(t *testing.T) {
				response := ask(t, c.method, http.Header{}, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("Content-Encoding", coding)
					if !c.chunked {
						w.Header().Set("Content-Length", strconv.Itoa(len(c.body)))
					}
					if c.abort && !c.chunked {
						c.body = c.body[:len(c.body)-1]
					}
					_, _ = io.WriteString(w, c.body)
					if _ = http.NewResponseController(w).Flush(); c.abort {
						panic(http.ErrAbortHandler)
					}
					w.Header().Set(http.TrailerPrefix+"X-Seen", held)
				})
				defer response.Body.Close()
				body, err := io.ReadAll(response.Body)
				if equal(t, "it broke", err != nil, c.wantBreak); c.wantBreak {
					return
				}
				equal(t, "the body is right", string(body) == c.want, true)
				equal(t, "it has a coding", response.Header.Get("Content-Encoding") == coding, c.wantUntouched)
				equal(t, "it has a length", response.Header.Get("Content-Length") != "" || response.ContentLength >= 0, c.wantUntouched)
				if c.chunked {
					equal(t, "trailer", response.Trailer.Get("X-Seen"), hidden)
				}
			})
		}
	}
}

func TestCompressedStreamIsNotDelayed(t *testing.T) {
	for coding, newEncoder := range encoders {
		response := ask(t, "GET", http.Header{}, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Encoding", coding)
			stream := newEncoder(w)
			_, _ = io.WriteString(stream, held+"\n")
			_ = stream.Flush()
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		line := make([]byte, len(held)+1)
		_, _ = io.ReadFull(response.Body, line)
		_ = response.Body.Close()
		equal(t, coding, string(line), hidden+"\n")
	}
}

func TestBreakGivesNoPartOfACredential(t *testing.T) {
	response := ask(t, "GET", http.Header{}, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, "a "+held[:len(held)-1])
	})
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	equal(t, "body", string(body), "a ")
	equal(t, "error", err, io.ErrUnexpectedEOF)
}

func TestOnlyKnownCodingsAreOffered(t *testing.T) {
	for offered, want := range map[string]string{"gzip, br;q=0.5": "gzip, br;q=0.5", "lz4, GZIP, *": "GZIP", "compress": "identity"} {
		response := ask(t, "GET", http.Header{"Accept-Encoding": {offered}}, func(_ http.ResponseWriter, r *http.Request) {
			equal(t, offered, r.Header.Get("Accept-Encoding"), want)
		})
		_ = response.Body.Close()
	}
}
