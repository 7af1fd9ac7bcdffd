package test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/ops/notify"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
	"github.com/toolgw/toolgw/test/rig"
)

// randomWords answers with 15 kB of text, of which compression leaves about half.
func randomWords(w http.ResponseWriter, _ *http.Request, _ rig.Request) {
	var text []byte
	for range 3000 {
		text = fmt.Appendf(text, "%04x ", rand.N(1<<16))
	}
	_, _ = w.Write(text)
}

func TestAFillingStoreIsAnnounced(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, randomWords)
	receiver, redis := rig.NewTool(t, nil), redistest.Start(t, "--maxmemory", "64mb")
	g := rig.Start(t, rig.Config{Store: rig.Store{Redis: redis}, URL: tool.URL, Top: "notify: [" + signedHook(receiver) + "]"})
	awaitMetrics(t, g, "toolgw_store_full_in_seconds +Inf")

	// The forecast needs twenty seconds of steady growth. These calls would fill Redis within ten minutes.
	pace := time.NewTicker(50 * time.Millisecond)
	defer pace.Stop()
	for calls := 0; len(receiver.Requests()) == 0; calls++ {
		rig.Equal(t, "no event has come in two minutes", calls > 2400, false)
		g.Call(http.MethodGet, "/pages", "").WantFresh(http.StatusOK)
		<-pace.C
	}
	wantText(t, "the event", signedNotice(t, receiver.Requests()[0], notify.StoreFilling).Summary, "will be full in", "history.postgres")
	rig.Until(t, "the log has the warning", func() bool { return strings.Contains(g.Log(), "will be full before retention frees it") })
	scrape := scrapeMetrics(t, g)
	rig.Equal(t, "the forecast is still +Inf", strings.Contains(scrape, "toolgw_store_full_in_seconds +Inf"), false)
	wantText(t, "the metrics", scrape, "\ntoolgw_store_full_in_seconds ", "\ntoolgw_store_used_bytes ")
}

func TestEmbeddedStoreTellsItsSpace(t *testing.T) {
	t.Parallel()
	scrape := awaitMetrics(t, rig.Start(t, rig.Config{URL: rig.NewTool(t, nil).URL}), "toolgw_store_full_in_seconds +Inf")
	rig.Equal(t, "it has no free space", strings.Contains(scrape, "\ntoolgw_store_free_bytes 0\n"), false)
}
