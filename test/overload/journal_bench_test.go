package overload

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkJournalMemory measures what reading a journal of 400 large answers adds to the gateway's
// peak resident memory. Answers of 250 kB are given whole, and larger ones as the audit log has them.
// It reads Linux's /proc. Run it with -benchtime 1x.
func BenchmarkJournalMemory(b *testing.B) {
	const steps, readers, run = 400, 8, "Toolgw-Run: long"
	for _, storeName := range []string{"embedded", "redis"} {
		for _, size := range []int{250_000, 900_000} {
			b.Run(fmt.Sprintf("%s/%d bytes", storeName, size), func(b *testing.B) {
				tool := rig.NewTool(b, rig.JSON(http.StatusCreated, `{"text":"`+strings.Repeat("some words ", size/11)+`"}`))
				c := rig.Config{URL: tool.URL}
				if storeName == "redis" {
					c.Store = rig.Redis(b)
				}
				g := rig.Start(b, c)
				spread(steps, 2, func(i int) { g.Call(http.MethodPost, "/orders", order(i), run).WantFresh(http.StatusCreated) })

				if err := os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", g.Pid()), []byte("5"), 0); err != nil { // resets the peak
					b.Fatal(err)
				}
				before := peakResident(b, g)
				spread(readers, readers, func(int) {
					request := g.Request(b.Context(), http.MethodGet, "", "", run)
					request.URL.Path = "/_toolgw/run"
					rig.Equal(b, "the steps", strings.Count(rig.Send(b, request).WantFresh(http.StatusOK).Body, `"call_id"`), steps)
				})
				added := (peakResident(b, g) - before) * mebibyte / 1e6
				b.ReportMetric(added, "added-MB")
				if added >= 100 {
					b.Errorf("%d readers added %.0f MB", readers, added)
				}
			})
		}
	}
}
