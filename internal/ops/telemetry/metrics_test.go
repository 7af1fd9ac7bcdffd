package telemetry

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

var refund = Labels{Upstream: "billing", Tool: "refund", Decision: "sent", Outcome: "done"}

func metricsWith(backlog func(context.Context, int) (Backlog, error)) *Metrics {
	return NewMetrics(Sources{Breakers: func() map[string]string { return nil }, Backlog: backlog, Lost: func() bool { return false }})
}

func scrape(m *Metrics) string {
	w := httptest.NewRecorder()
	m.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return w.Body.String()
}

func oneCall(m *Metrics) {
	m.Enter()
	m.Count(refund, Sample{Duration: 40 * time.Millisecond})
	m.Leave()
}

func TestACallAllocatesNothing(t *testing.T) {
	m := metricsWith(nil)
	if n := testing.AllocsPerRun(100, func() { oneCall(m) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkCall(b *testing.B) {
	m := metricsWith(nil)
	b.ReportAllocs()
	for b.Loop() {
		oneCall(m)
	}
}

func TestGatewaysCountApart(t *testing.T) {
	empty := func(context.Context, int) (Backlog, error) { return Backlog{}, nil }
	a, b := metricsWith(empty), metricsWith(empty)
	oneCall(a)
	if !strings.Contains(scrape(a), `tool="refund"`) || strings.Contains(scrape(b), `tool="refund"`) {
		t.Error("the call is not counted by its own gateway alone")
	}
}

func TestScrapesShareACount(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		asked := 0
		m := metricsWith(func(context.Context, int) (Backlog, error) { asked++; return Backlog{}, errors.New("lost") })
		for want := 1; want <= 2; want++ {
			for range 10 {
				if text := scrape(m); !strings.Contains(text, "\ntoolgw_store_up 0\n") || strings.Contains(text, "toolgw_unknown_actions") {
					t.Fatalf("want the store down and no count:\n%s", text)
				}
			}
			if asked != want {
				t.Fatalf("the store was asked %d times, want %d", asked, want)
			}
			time.Sleep(backlogAge)
		}
	})
}
