package audit

import (
	"bytes"
	"fmt"
	"io"
	"log/slog"
	"math"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/redistest"
)

func claim(key string) store.Write {
	return store.Write{Key: key, Token: store.NewToken(), Value: []byte(key)}
}

func TestEachAppendGetsTheResultsOfItsOwnWrites(t *testing.T) {
	t.Parallel()
	onBothStores(t, func(t *testing.T, w *world) {
		r := w.start(Options{})
		var wg sync.WaitGroup
		for _, id := range numbered("c", 64) {
			_, err := store.Swap(t.Context(), w, claim("taken "+id))
			must(t, err)
		}
		for _, id := range numbered("c", 64) {
			wg.Go(func() {
				got, err := r.Append(t.Context(), callRecord(id), claim(id), claim("taken "+id))
				if err != nil || len(got) != 2 || !got[0].Applied || got[1].Applied || string(got[1].Current.Value) != "taken "+id {
					t.Errorf("%s: %+v, %v", id, got, err)
				}
			})
		}
		wg.Wait()
		r.intact(64, 1)

		before := w.commits.Load()
		_, err := r.Append(t.Context(), callRecord("last"), claim("last"))
		must(t, err)
		equal(t, 1, w.commits.Load()-before)
	})
}

func TestStoppingStoresTheQueueInBoundedBatches(t *testing.T) {
	t.Parallel()
	w, ids := memoryWorld(t), numbered("c", maxBatchItems+1)
	r := w.idle(Options{}).enqueue(ids...).run()
	r.stop()
	export := r.exported()
	equal(t, ids, idsOf(t, export, TypeCall))
	equal(t, 2+1, bytes.Count(export, []byte(sigMember)))

	_, err := r.Append(t.Context(), callRecord("late"))
	wantErr(t, ErrClosed, err)
	wantErr(t, ErrClosed, r.Err())
}

func TestStoppingGivesUpOnADeadStore(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		w.down.Store(true)
		var logged bytes.Buffer
		w.idle(Options{Log: slog.New(slog.NewTextHandler(&logged, nil))}).enqueue("a", "b").run().stop()
		if !strings.Contains(logged.String(), "records=2") {
			t.Errorf("the loss was not logged: %s", &logged)
		}
	})
}

func TestAFailedCommitIsStoredOnceLater(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		var copied bytes.Buffer
		r := w.start(Options{Copy: &copied})
		r.calls("a")

		w.loseReply.Store(true)
		_, err := r.Append(t.Context(), callRecord("b"), claim("b"))
		wantErr(t, errDown, err)
		r.awaitHealth()

		w.down.Store(true)
		for _, id := range []string{"c", "d"} {
			_, err = r.Append(t.Context(), callRecord(id), claim(id))
			wantErr(t, errDown, err)
			wantErr(t, errDown, r.Err())
		}
		w.down.Store(false)
		r.awaitHealth()
		r.stop()

		r.intact(4, 1)
		equal(t, []string{"a", "b", "c", "d"}, idsOf(t, copied.Bytes(), TypeCall))
		records, err := w.Get(t.Context(), "b", "c", "d")
		must(t, err)
		equal(t, "bcd", string(records[0].Value)+string(records[1].Value)+string(records[2].Value))
	})
}

func TestRecordsOutlastARedisCrash(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--appendfsync", "always")
	r := redisWorld(t, server).start(Options{})
	r.calls("before")
	server.Kill()
	if _, err := r.Append(t.Context(), callRecord("during")); err == nil || r.Err() == nil {
		t.Fatalf("without Redis, Append = %v and Err = %v", err, r.Err())
	}
	server.Restart()
	r.awaitHealth()
	r.intact(2, 1)
}

func TestNoRecordIsLostToItsContent(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).start(Options{})
	nested := strings.Repeat("[", 10000) + strings.Repeat("]", 10000)
	type content struct{ args, want string }
	cases := []content{
		{"", "null"},
		{strings.Repeat("7", maxRecord), fmt.Sprintf(`"%s[cut from %d bytes]"`, strings.Repeat("7", clippedPayload), maxRecord)},
	}
	// A body reaches the log only through the redactor.
	for _, body := range []string{"{\n \"a\": 9007199254740993,\r\n \"a\": 1.0}", "\"a\xffb\"", `{"cut":`, `1,"sig":"x"`, nested} {
		redacted := string(redact.New(redact.Options{}).Body("application/json", []byte(body), nil, 16<<10))
		cases = append(cases, content{redacted, redacted})
	}
	for i, c := range cases {
		record := callRecord(fmt.Sprint(i))
		record.Args, record.Agent = jsontext.Value(c.args), "b\xffot\n"
		r.put(record)
		got, _, err := r.Find(t.Context(), record.ID)
		must(t, err)
		equal(t, []string{c.want, "b\uFFFDot\n", `{"ok":true}`}, []string{string(got.Args), got.Agent, string(got.Result)})
	}
	r.intact(len(cases), 1)
}

// By reflection, so that a field added to Record cannot escape the bound.
func TestTheWorstRecordFitsALine(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("\x00", maxRecord/5)
	r := Record{Time: time.Unix(1<<40, 0), Call: &Call{DurationMS: math.NaN(), Act: strings.Split(strings.Repeat(",", maxRecord/2), ",")}, Operation: &Operation{}}
	for _, v := range []reflect.Value{reflect.ValueOf(&r), reflect.ValueOf(r.Call), reflect.ValueOf(r.Operation)} {
		for _, field := range v.Elem().Fields() {
			if field.Kind() == reflect.String {
				field.SetString(huge)
			} else if field.Type() == reflect.TypeFor[jsontext.Value]() {
				field.SetBytes([]byte(huge))
			}
		}
	}
	if n := len(Encode(r)); n > maxRecord {
		t.Errorf("the record takes %d bytes", n)
	}
}

func TestEmptyFieldsAppear(t *testing.T) {
	t.Parallel()
	body := string(Encode(Record{ID: "a", Type: TypeCall, Call: &Call{}}))
	for _, member := range []string{`"args":null`, `"result":null`, `"act":[]`, `"user":""`, `"attempts":0`} {
		if !strings.Contains(body, member) {
			t.Errorf("no %s in %s", member, body)
		}
	}
}

func TestABlockedCopyHoldsUpNothing(t *testing.T) {
	t.Parallel()
	inBubble(t, func(t *testing.T, w *world) {
		unread, pipe := io.Pipe()
		defer func() { _ = unread.Close() }()
		var warned atomic.Bool
		logger := slog.New(slog.NewTextHandler(writerFunc(func(p []byte) (int, error) {
			warned.Store(bytes.Contains(p, []byte("missing records")))
			return len(p), nil
		}), nil))
		r := w.start(Options{Copy: pipe, Log: logger})
		for _, id := range numbered("c", 12) {
			record := callRecord(id)
			record.Detail = strings.Repeat("x", 1<<20)
			r.put(record)
		}
		eventually(t, warned.Load)
		if size := r.copier.size.Load(); size > maxCopyBytes+2<<20 {
			t.Errorf("the copy holds %d bytes", size)
		}
		r.stop()
		equal(t, Report{Records: 12, Chains: 1, Sealed: true}, r.verifyStore())
	})
}

func TestTheCopyGoesOnAfterAShortWrite(t *testing.T) {
	t.Parallel()
	var copied bytes.Buffer
	writes := 0
	r := memoryWorld(t).start(Options{Copy: writerFunc(func(p []byte) (int, error) {
		if writes++; writes == 2 {
			copied.Write(p[:20])
			return 20, io.ErrShortWrite
		}
		return copied.Write(p)
	})})
	r.calls("a", "b", "c")
	r.stop()
	missing := fmt.Sprintf("line 3: chain %q seq 2: the records from here to seq 2 are missing", r.writer.chain)
	equal(t, Report{Records: 2, Chains: 1, Unsigned: 1, Faults: []string{missing}}, r.verifyFile(copied.Bytes(), false))
}

func BenchmarkAppend(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint(callers, " callers"), func(b *testing.B) {
			r := embeddedWorld(b).start(Options{Retention: time.Hour})
			var next atomic.Int64
			var wg sync.WaitGroup
			b.ReportAllocs()
			b.ResetTimer()
			for range callers {
				wg.Go(func() {
					for i := next.Add(1); i <= int64(b.N); i = next.Add(1) {
						if _, err := r.Append(b.Context(), callRecord(fmt.Sprint(i))); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
		})
	}
}

// BenchmarkPrepare is the log's own work for a batch, without the store's.
func BenchmarkPrepare(b *testing.B) {
	for _, size := range []int{1, 64} {
		b.Run(fmt.Sprint(size, " records"), func(b *testing.B) {
			r, record, items := memoryWorld(b).idle(Options{}), callRecord("a"), make([]*item, size)
			b.ReportAllocs()
			for b.Loop() {
				for i := range items {
					items[i] = newItem(nil, record, nil)
				}
				r.writer.prepare(items)
			}
		})
	}
}
