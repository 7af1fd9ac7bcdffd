package overload

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/test/rig"
)

// spoolFiles counts the files that a gateway has open in a folder.
func spoolFiles(g *rig.Gateway, dir string) (n int) {
	open, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", g.Pid()))
	for _, fd := range open {
		if path, _ := os.Readlink(fd); strings.HasPrefix(path, dir+"/") {
			n++
		}
	}
	return n
}

func TestTheSpoolIsBoundedAndLeftEmpty(t *testing.T) {
	t.Parallel()
	const size = 256 << 10
	dir := t.TempDir()
	held, release := rig.Held(t)
	tool := rig.NewTool(t, held)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: longLease +
		fmt.Sprintf("requests: {max_body: 1KiB, max_upload: 1MiB, max_spooled: 200KiB, spool_dir: %q}", dir)})
	large := func(i int) string { return padded(i, size) }
	wantEmpty := func() {
		t.Helper()
		rig.Until(t, "no spool file is open", func() bool { return spoolFiles(g, dir) == 0 })
		if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
			t.Fatalf("the spool holds %v, error %v", left, err)
		}
	}

	running := postAll(g, 1, "/first", large)
	tool.AwaitRequests(1)
	rig.Equal(t, "open spool files", spoolFiles(g, dir), 1)
	wantBusy(t, postAll(g, 3, "/more", large), 3)
	tool.Answer(rig.Created)
	g.Call(http.MethodPost, "/small", order(0)).WantFresh(http.StatusCreated)
	release()
	wantCreated(t, running, 1)
	wantEmpty()

	tooLarge := g.Request(t.Context(), http.MethodPost, "/large", padded(0, 1<<20))
	tooLarge.ContentLength = -1
	rig.Send(t, tooLarge).WantProblem(http.StatusRequestEntityTooLarge, "too_large")
	wantEmpty()

	makeRoom := fillDisk(t, g)
	reply := g.Call(http.MethodPost, "/full", large(0)).WantProblem(http.StatusServiceUnavailable, "unavailable")
	rig.Equal(t, "the problem names the disk", strings.Contains(reply.Problem.Detail, "no room on disk"), true)
	wantEmpty()
	makeRoom()
	untilServed(t, g, "/full", large(0)).WantFresh(http.StatusCreated)
	wantEmpty()

	_, _ = fmt.Fprintf(dial(t, g), "POST /api/half HTTP/1.1\r\nHost: localhost\r\n%s\r\nContent-Length: %d\r\n\r\n%s", rig.As("bot"), 2*size, large(0))
	rig.Until(t, "the upload is spooled", func() bool { return spoolFiles(g, dir) == 1 })
	g.Crash()
	wantEmpty()
	tool.WantEffects(3)
}

type zeros struct{}

func (zeros) Read(b []byte) (int, error) { clear(b); return len(b), nil }

// BenchmarkUpload sends 1 GiB through a gateway with the default config, and then retries
// it. It fails if the gateway takes 100 MB of memory. Run it with -benchtime 1x.
func BenchmarkUpload(b *testing.B) {
	const size = 1 << 30
	const head, tail = "--%s\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a.bin\"\r\n\r\n", "\r\n--%s--\r\n"
	usual := rig.Client.Timeout
	rig.Client.Timeout = 10 * time.Minute
	defer func() { rig.Client.Timeout = usual }()
	for _, kind := range []string{"bytes", "chunked", "multipart"} {
		b.Run(kind, func(b *testing.B) {
			open := make(chan struct{})
			close(open)
			url, effects := countingTool(b, open)
			g := rig.Start(b, rig.Config{URL: url, Top: longLease})
			send := func(boundary string) rig.Reply {
				request := g.Request(b.Context(), http.MethodPost, "/files", "", "Content-Type: application/zip")
				var before, after string
				if kind == "multipart" {
					before, after = fmt.Sprintf(head, boundary), fmt.Sprintf(tail, boundary)
					request.Header.Set("Content-Type", "multipart/form-data; boundary="+boundary)
				}
				file := io.LimitReader(zeros{}, int64(size-len(before)-len(after)))
				request.Body, request.ContentLength = io.NopCloser(io.MultiReader(strings.NewReader(before), file, strings.NewReader(after))), size
				if kind == "chunked" {
					request.ContentLength = -1
				}
				return rig.Send(b, request)
			}
			b.SetBytes(size)
			b.ResetTimer()
			first := send("boundary-1").WantFresh(http.StatusCreated)
			b.StopTimer()
			send("boundary-2").WantReplayOf(first)
			rig.Equal(b, "effects", effects.Load(), 1)

			resident := peakResident(b, g) * mebibyte / 1e6
			b.ReportMetric(resident, "peak-RSS-MB")
			if resident >= 100 {
				b.Errorf("the gateway took %.0f MB, want under 100", resident)
			}
		})
	}
}
