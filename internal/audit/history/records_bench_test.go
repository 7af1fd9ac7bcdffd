package history

import (
	"strconv"
	"testing"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/pgtest"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

// BenchmarkMoveRecords moves what 500 calls in 25 runs leave behind: an entry and a pointer for each call, and a
// head and a marker for each run.
func BenchmarkMoveRecords(b *testing.B) {
	const calls, runs = 500, 25
	r, _ := openRecords(b, redistest.Start(b).URL, pgtest.Start(b).URL, testKinds)
	value := string(make([]byte, 200))
	for b.Loop() {
		b.StopTimer()
		var batch store.Batch
		for i := range calls {
			id, run := call.NewID("call"), strconv.Itoa(i%runs)
			pointer := placedWrite("entry/pointer/"+id, value[:25], 0)
			pointer.Join = nil
			batch.Writes = append(batch.Writes, pointer, placedWrite("entry/"+id, value, 1), placedWrite("head/"+run, value, 1), placedWrite("rare/"+run, value, 1))
		}
		_, err := r.Commit(b.Context(), batch)
		b.StartTimer()
		for more := true; more && err == nil; {
			more, err = r.Move(b.Context())
		}
		if err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.N*calls)/b.Elapsed().Seconds(), "calls/s")
}
