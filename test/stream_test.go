package test

import (
	"bufio"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// openedAnswer is an answer whose body is still to be read.
type openedAnswer struct{ *http.Response }

func openAnswer(t *testing.T, client *http.Client, request *http.Request) openedAnswer {
	t.Helper()
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = response.Body.Close() })
	return openedAnswer{response}
}

func readWhole(t *testing.T, body io.Reader) string {
	t.Helper()
	text, err := io.ReadAll(body)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantNextBytes(t *testing.T, body io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(body, got); err != nil || string(got) != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func wantBrokenOff(t *testing.T, body io.Reader) {
	t.Helper()
	if rest, err := io.ReadAll(body); err == nil {
		t.Errorf("the answer ended as if whole, with %.40q", rest)
	}
}

const streamEvent, streamBreak = "data: tick\n\n", "break"

// feedStream makes the tool write what the test puts in a channel, and end when
// that is closed. The first event is already in it.
func feedStream(t *testing.T, tool *rig.Tool, contentType string) chan<- string {
	feed := make(chan string, 8)
	feed <- streamEvent
	tool.Answer(func(w http.ResponseWriter, r *http.Request, _ rig.Request) {
		w.Header().Set("Content-Type", contentType)
		for {
			select {
			case piece, open := <-feed:
				if piece == streamBreak {
					panic(http.ErrAbortHandler)
				}
				if !open {
					return
				}
				_, _ = io.WriteString(w, piece)
				_ = http.NewResponseController(w).Flush()
			case <-t.Context().Done():
				return
			}
		}
	})
	return feed
}

// streamFixture is a gateway and a client that speaks one version of HTTP with it.
type streamFixture struct {
	tool   *rig.Tool
	g      *rig.Gateway
	client *http.Client
	major  int
}

func (b streamFixture) open(t *testing.T, method, path string) openedAnswer {
	t.Helper()
	answer := openAnswer(t, b.client, b.g.Request(t.Context(), method, path, ""))
	rig.Equal(t, "the version of HTTP", answer.ProtoMajor, b.major)
	return answer
}

func TestStreams(t *testing.T) {
	t.Parallel()
	for _, major := range []int{1, 2} {
		t.Run("HTTP"+strconv.Itoa(major), func(t *testing.T) {
			t.Parallel()
			b := streamFixture{tool: rig.NewTool(t, nil), g: rig.New(t, "--config", "toolgw.yaml"), client: rig.Client, major: major}
			config := rig.Config{URL: b.tool.URL, Upstream: `retries: 0, breaker: {failures: 0}, unlisted: allow,
				tools: {brisk: {match: /brisk, timeout: 1s}}`}
			if major == 2 {
				authority := newTestAuthority(t)
				authority.writeTo(b.g)
				config.Top, b.client = "tls: {cert_file: leaf.crt, key_file: leaf.key}", authority.client(t, false)
			}
			b.g.Configure(config)
			b.g.Start()
			t.Run("flow as they come", b.flow)
			t.Run("time out by silence", b.silence)
			t.Run("never look whole when broken", b.broken)
			t.Run("of a write are replayed whole", b.replay)
			t.Run("are held back by a slow reader", b.download)
		})
	}
}

func (b streamFixture) flow(t *testing.T) {
	for _, contentType := range []string{"text/event-stream", "application/x-ndjson", "text/plain"} {
		feed := feedStream(t, b.tool, contentType)
		body := b.open(t, "GET", "/events").Body
		wantNextBytes(t, body, streamEvent)
		feed <- "more"
		wantNextBytes(t, body, "more")
		close(feed)
		rig.Equal(t, "the rest", readWhole(t, body), "")
	}
}

func (b streamFixture) silence(t *testing.T) {
	feed := feedStream(t, b.tool, "text/event-stream")
	body := b.open(t, "GET", "/brisk").Body
	for range 12 { // Together these last longer than the time-out.
		wantNextBytes(t, body, streamEvent)
		time.Sleep(100 * time.Millisecond)
		feed <- streamEvent
	}
	wantNextBytes(t, body, streamEvent)
	began := time.Now()
	wantBrokenOff(t, body)
	if time.Since(began) > rig.Patience {
		t.Error("it was the client that gave up, not the gateway")
	}
}

func (b streamFixture) broken(t *testing.T) {
	for _, method := range []string{"GET", "POST"} {
		feed := feedStream(t, b.tool, "text/event-stream")
		body := b.open(t, method, "/broken").Body
		wantNextBytes(t, body, streamEvent)
		feed <- streamBreak
		wantBrokenOff(t, body)
	}
	before := len(b.tool.Requests())
	wantText(t, "the retry", readWhole(t, b.open(t, "POST", "/broken").Body), `"code":"outcome_unknown"`)
	rig.Equal(t, "requests", len(b.tool.Requests()), before)
}

func (b streamFixture) replay(t *testing.T) {
	feed := feedStream(t, b.tool, "text/event-stream")
	before := len(b.tool.Requests())
	first := b.open(t, "POST", "/generate")
	wantNextBytes(t, first.Body, streamEvent)
	_ = first.Body.Close()
	feed <- "data: last\n\n"
	close(feed)

	retry := b.open(t, "POST", "/generate")
	rig.Equal(t, "the replay", readWhole(t, retry.Body), streamEvent+"data: last\n\n")
	rig.Equal(t, "its marks", retry.Header.Get("Idempotent-Replayed")+" "+retry.Header.Get("Content-Type"), "true text/event-stream")
	rig.Equal(t, "requests", len(b.tool.Requests()), before+1)
}

// download shows that the gateway's memory is bounded: while the agent reads nothing, the tool
// can write no more than the socket buffers hold.
func (b streamFixture) download(t *testing.T) {
	const pieces, mostAhead = 64, 48
	piece := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(piece)
	var written atomic.Int64
	b.tool.Answer(func(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
		w.Header().Set("Content-Length", strconv.Itoa(pieces*len(piece)))
		for range pieces {
			_, _ = w.Write(piece)
			written.Add(1)
		}
	})
	body := b.open(t, "GET", "/download").Body
	for last := int64(-1); last != written.Load(); time.Sleep(300 * time.Millisecond) {
		last = written.Load()
	}
	if ahead := written.Load(); ahead > mostAhead {
		t.Errorf("the tool got %d MiB ahead of the agent", ahead)
	}
	got, want := make([]byte, len(piece)), sha256.Sum256(piece)
	for i := range pieces {
		if _, err := io.ReadFull(body, got); err != nil || sha256.Sum256(got) != want {
			t.Fatalf("piece %d differs: %v", i, err)
		}
	}
	rig.Equal(t, "the rest", readWhole(t, body), "")
}

func TestABrokenStreamNeverLooksWholeOverHTTP10(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL})
	feed, conn := feedStream(t, tool, "text/event-stream"), dialRaw(t, g)
	_, _ = io.WriteString(conn, strings.Replace(rawHead("GET", "/api/events"), "HTTP/1.1", "HTTP/1.0", 1))
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	wantNextBytes(t, response.Body, streamEvent)
	feed <- streamBreak
	wantBrokenOff(t, response.Body)
}
