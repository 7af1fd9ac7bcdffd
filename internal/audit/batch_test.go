package audit

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/call"
)

func TestABatchOpensAsItWasPacked(t *testing.T) {
	t.Parallel()
	for _, want := range []contents{
		{lines: append(Encode(callRecord("a")), '\n')},
		{lines: bytes.Repeat([]byte("{}\n"), maxRecord/3), cut: map[int][]terms.Digest{0: {{1}, {2}}, maxBatchItems - 1: {{3}}}},
	} {
		got, err := unpack(want.pack(newCompressor()), newDecompressor())
		must(t, err)
		equal(t, true, bytes.Equal(want.lines, got.lines))
		equal(t, want.cut, got.cut)
	}
}

func TestDecompressionIsBounded(t *testing.T) {
	t.Parallel()
	if _, err := unpack(contents{lines: make([]byte, maxLines+1)}.pack(newCompressor()), newDecompressor()); err == nil {
		t.Error("a batch that is too large was decompressed")
	}
}

func TestTheDictionaryHasNotChanged(t *testing.T) {
	t.Parallel()
	equal(t, "657a9a7d26c0e373", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dictionary))))
}

func FuzzUnpack(f *testing.F) {
	packed := contents{lines: []byte("{}\n"), cut: map[int][]terms.Digest{1: {{1}}}}.pack(newCompressor())
	for end := range len(packed) + 1 {
		f.Add(packed[:end])
	}
	f.Fuzz(func(t *testing.T, packed []byte) {
		if c, err := unpack(packed, newDecompressor()); err == nil && !c.old && len(c.lines) > maxLines {
			t.Errorf("%d bytes of lines", len(c.lines))
		}
	})
}

// typicalRead returns a record like that of a read in bench/.
func typicalRead(n int) Record {
	id, now := call.NewID("call"), time.Now().UTC()
	return Record{ID: id, Type: TypeCall, Time: now, Call: &Call{
		CallID: id, Issuer: "https://idp.example", Agent: "support-bot", TokenID: "K5QW2ZP7RDXH3MNB6TYVJ4LCAE", Upstream: "billing",
		Tool: "get_refund", Effect: call.Read, Method: "GET", Path: fmt.Sprintf("/refunds/re_r00001x%09d", n), Decision: "sent",
		PolicyVersion: "3f9a0c71be52", Outcome: call.Done, Attempts: 1, Status: 200, DurationMS: float64(n*7919%5000) / 1000, StoreTime: now.UnixMicro(),
		Result: jsontext.Value(`{"id":"re_3Nk2pLx7Qw9","object":"refund","amount":4200,"currency":"eur","status":"succeeded","order":"ord_88213",` +
			`"customer":{"id":"cus_Qx81","name":"Example Stores Ltd"},"reason":"damaged_in_transit","created":1767225600,` +
			`"note":"The parcel arrived open, and two of the four glasses had been cracked"}`),
	}}
}

// BenchmarkBatch gives the time that each record takes to compress and to index, and its size when compressed.
func BenchmarkBatch(b *testing.B) {
	w := memoryWorld(b)
	for _, size := range []int{1, 4, 32} {
		items := make([]*item, size)
		for i := range items {
			items[i] = newItem(w.keys, typicalRead(i), nil)
		}
		writer := w.idle(Options{}).writer
		writer.hash = sha256.Sum256(nil)
		lines, _ := writer.link(items)
		packed := contents{lines: lines}.pack(writer.compressor)
		perRecord := func(b *testing.B) { b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*size), "ns/record") }
		b.Run(fmt.Sprint("pack/", size), func(b *testing.B) {
			for b.Loop() {
				contents{lines: lines}.pack(writer.compressor)
			}
			perRecord(b)
			b.ReportMetric(float64(len(packed))/float64(size), "bytes/record")
		})
		b.Run(fmt.Sprint("index/", size), func(b *testing.B) {
			collector := terms.NewCollector(w.keys)
			for b.Loop() {
				c, _ := unpack(packed, writer.log.chains.decompressor)
				for line := range bytes.Lines(c.lines) {
					collector.AddLine(1, line)
				}
			}
			perRecord(b)
		})
	}
}
