package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"pgregory.net/rapid"

	"github.com/toolgw/toolgw/internal/audit/history/index"
	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/testutil/proptest"
)

// testIndex is an index that can be away, and whose terms can be made to collide.
type testIndex struct {
	index.Index
	// drop has the bits that are cleared in every term.
	drop       index.Term
	away, lost atomic.Bool
}

func (w *world) newIndex() *testIndex { return &testIndex{Index: index.New(w, w.keys, 0)} }

func (ix *testIndex) Marks(ctx context.Context) (map[string]store.Position, error) {
	if ix.away.Load() {
		return nil, store.ErrHistoryAway
	}
	return ix.Index.Marks(ctx)
}

func (ix *testIndex) Add(ctx context.Context, s index.Stretch) error {
	if ix.away.Load() {
		return store.ErrHistoryAway
	}
	for i := range s.Postings {
		s.Postings[i].Term &^= ix.drop
	}
	return ix.Index.Add(ctx, s)
}

func (ix *testIndex) Find(ctx context.Context, span index.Span, wanted ...index.Term) ([][]index.Batch, error) {
	if ix.away.Load() {
		return nil, store.ErrHistoryAway
	}
	if ix.lost.Load() {
		return nil, index.ErrLost
	}
	wanted = slices.Clone(wanted)
	for i := range wanted {
		wanted[i] &^= ix.drop
	}
	return ix.Index.Find(ctx, span, wanted...)
}

// write stores one batch without Run, so that nothing indexes it.
func (r *replica) write(records ...Record) {
	r.t.Helper()
	items := make([]*item, len(records))
	for i, record := range records {
		items[i] = newItem(r.keys, record, nil)
	}
	_, err := r.writer.commit(r.t.Context(), r.writer.prepare(items))
	must(r.t, err)
}

func (r *replica) indexNow() {
	r.t.Helper()
	_, err := r.indexer.indexOwn(r.t.Context())
	must(r.t, err)
}

func (r *replica) page(q Query) Listing {
	r.t.Helper()
	list, err := r.List(r.t.Context(), q)
	must(r.t, err)
	return list
}

func (r *replica) find(id string) (Type, error) {
	record, _, err := r.Find(r.t.Context(), id)
	return record.Type, err
}

func (r *replica) wantFound(id string, want Type) {
	r.t.Helper()
	got, err := r.find(id)
	must(r.t, err)
	equal(r.t, want, got)
}

func orderRecord(id, order string) Record {
	r := callRecord(id)
	r.Args = fmt.Appendf(nil, `{"order":%q}`, order)
	return r
}

// modelCall is a call as the brute-force search knows it.
type modelCall struct {
	id, agent, run, action string
	values                 []string
}

var someValues = []string{"ord_1", "ord_17", "ord_170", "17", "a b", `é"/%`}

// drawCall makes a call that has some values, each in another of the places that are searched.
func drawCall(t *rapid.T, id string) (Record, modelCall) {
	r, value := callRecord(id), rapid.SampledFrom(someValues)
	r.Agent, r.Run = rapid.SampledFrom([]string{"bot", "17"}).Draw(t, "agent"), rapid.SampledFrom([]string{"", "r", "r[redacted]"}).Draw(t, "run")
	r.Action = rapid.SampledFrom([]string{"", id, "c0"}).Draw(t, "action")
	m := modelCall{id: id, agent: r.Agent, run: r.Run, action: r.Action, values: []string{id}}
	for _, place := range rapid.SliceOfNDistinct(rapid.IntRange(0, 5), 0, 2, rapid.ID).Draw(t, "places") {
		v := value.Draw(t, "value")
		m.values = append(m.values, v)
		switch object := mustMarshal(map[string][]string{"ord_1": {v}}); place {
		case 0:
			r.Path = "/orders/" + strings.NewReplacer("%", "%25", "/", "%2F", " ", "%20").Replace(v)
		case 1:
			r.Query = object
		case 2:
			r.Key = v
		case 3:
			r.Args = object
		case 4:
			r.Result = mustMarshal(map[string]string{"text": string(object)})
		case 5:
			r.Uncut = []jsontext.Value{object}
		}
	}
	return r, m
}

func TestASearchAgreesWithBruteForce(t *testing.T) {
	t.Parallel()
	proptest.Check(t, func(rt *rapid.T) {
		w := memoryWorld(t)
		ix := w.newIndex()
		ix.drop = rapid.SampledFrom([]index.Term{0, 1<<62 - 1}).Draw(rt, "collisions")
		replicas := []*replica{w.idle(Options{Index: ix}), w.idle(Options{Index: ix}), w.idle(Options{Index: ix})}
		var calls []modelCall // the newest first
		for range rapid.IntRange(1, 20).Draw(rt, "batches") {
			r := rapid.SampledFrom(replicas).Draw(rt, "replica")
			records := make([]Record, rapid.IntRange(1, 3).Draw(rt, "records"))
			for i := range records {
				var m modelCall
				records[i], m = drawCall(rt, fmt.Sprint("c", len(calls)))
				calls = slices.Insert(calls, 0, m)
			}
			w.pass(time.Second)
			if r.write(records...); rapid.Bool().Draw(rt, "indexed") {
				r.indexNow()
			}
		}
		for range 8 {
			orNone := func(label string, texts ...string) string {
				return rapid.SampledFrom(append(make([]string, len(texts)), texts...)).Draw(rt, label)
			}
			q := Query{
				Value: rapid.SampledFrom(append([]string{"", "c1", "ord"}, someValues...)).Draw(rt, "search"), Limit: rapid.IntRange(0, 3).Draw(rt, "limit"),
				Agent: orNone("agent", "17"), Run: orNone("run", "r", "r[redacted]"), Action: orNone("action", "c0", "c1"),
			}
			var want []string
			for _, c := range calls {
				is := func(want, got string) bool { return want == "" || want == got }
				if is(q.Agent, c.agent) && is(q.Run, c.run) && is(q.Action, c.action) && (q.Value == "" || slices.Contains(c.values, q.Value)) {
					want = append(want, c.id)
				}
			}
			if got := replicas[0].listed(q); !slices.Equal(want, got) {
				rt.Fatalf("%+v lists %q, want %q", q, got, want)
			}
		}
		for _, c := range calls {
			if got, err := replicas[1].find(c.id); got != TypeCall {
				rt.Fatalf("Find(%q) = %q, %v", c.id, got, err)
			}
		}
	})
}

func TestASearchGoesOnPastOneAnswerOfTheIndex(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r := w.idle(Options{})
	var all, both []string
	for i, id := range numbered("c", 6*hitsAtOnce) {
		record := orderRecord(id, []string{"even", "odd"}[i%2])
		if all = append(all, id); i%3 == 0 {
			record.Agent = "third"
		}
		if r.write(record); i%6 == 0 {
			both = append(both, id)
		}
	}
	r.indexNow()
	slices.Reverse(all)
	slices.Reverse(both)
	for _, limit := range []int{7, maxLimit} {
		equal(t, all, r.listed(Query{Value: "/refunds", Limit: limit}))
		equal(t, both, r.listed(Query{Value: "even", Agent: "third", Limit: limit}))
	}
	found, err := r.FindAll(t.Context(), all)
	must(t, err)
	equal(t, len(all), len(found))
}

func TestAnOldCallIsFoundWithoutAScan(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	r := w.idle(Options{})
	old := orderRecord("old", "ord_17")
	old.Agent, old.User, old.Run, old.Upstream, old.Tool, old.Action, old.Path, old.Approval = "a", "u", "r", "up", "t", "old", "/orders/17", "ap_1"
	r.write(old)
	for _, id := range numbered("c", 50) {
		r.write(orderRecord(id, "ord_170"))
	}
	r.indexNow()
	w.onRead = func() { t.Error("the log was scanned") }
	for _, q := range []Query{
		{Value: "ord_17"}, {Value: "old"}, {Value: "/orders/17"}, {Value: "ap_1"}, {Agent: "a"}, {User: "u"}, {Run: "r"}, {Upstream: "up"}, {Tool: "t"}, {Action: "old"},
	} {
		equal(t, []string{"old"}, r.listed(q))
	}
	r.wantFound("c0", TypeCall)
	r.wantFound("never", "")
}

func TestAPageOfASearchIsNotEmptyWhileThereIsMore(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).idle(Options{})
	failed := orderRecord("failed", "ord_17")
	failed.Outcome = call.Failed
	r.write(failed)
	for range maxScanLines/maxBatchItems + 2 {
		r.write(slices.Repeat([]Record{orderRecord("done", "ord_17")}, maxBatchItems)...)
	}
	r.indexNow()
	equal(t, 1, len(r.page(Query{Value: "ord_17", Outcome: call.Failed}).Records))
}

func TestAValueThatIsNeverIndexedIsRefused(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).idle(Options{})
	for _, value := range []string{strings.Repeat("x", terms.MaxValue+1), "[redacted]", "[redacted]4242"} {
		_, err := r.List(t.Context(), Query{Value: value})
		wantErr(t, ErrBadValue, err)
	}
}

func TestMatchNamesTheField(t *testing.T) {
	t.Parallel()
	record := orderRecord("c", "ord_17")
	field, _ := record.Match("ord_17")
	equal(t, "args.order", field)
	selects := memoryWorld(t).idle(Options{}).Filter
	equal(t, true, selects(Query{Value: "ord_17"})(record))
	equal(t, false, selects(Query{Value: "ord_1"})(record))
}

func TestASearchSaysIfACallHasTooManyValues(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).idle(Options{})
	huge := callRecord("huge")
	huge.Uncut = []jsontext.Value{mustMarshal(numbered("v", terms.MaxCut+1))}
	r.write(huge)
	for range 2 {
		equal(t, []string{"huge"}, r.listed(Query{Value: fmt.Sprint("v", terms.MaxCut-1)}))
		equal(t, Listing{Incomplete: notAllIndexed}, r.page(Query{Value: fmt.Sprint("v", terms.MaxCut)}))
		r.indexNow()
	}
	equal(t, Listing{}, r.page(Query{Value: "v1", Agent: "another"}))
}

func TestATailThatIsTooLongIsNotPassedForEmpty(t *testing.T) {
	t.Parallel()
	r := memoryWorld(t).idle(Options{})
	r.searcher.maxTail = 1
	r.write(orderRecord("indexed", "ord_17"), intentRecord("skipped"))
	r.indexNow()
	r.write(orderRecord("skipped", "ord_17"))
	r.write(orderRecord("fresh", "ord_17"))

	equal(t, []string{"fresh", "indexed"}, r.listed(Query{Value: "ord_17"}))
	equal(t, indexBehind, r.page(Query{Value: "ord_17"}).Incomplete)
	equal(t, indexBehind, r.page(Query{}).Incomplete) // the intent cannot be shown to be outdated
	r.wantFound("fresh", TypeCall)
	r.wantFound("indexed", TypeCall)
	for _, id := range []string{"skipped", "never"} {
		_, err := r.find(id)
		wantErr(t, ErrNotIndexed, err)
	}
	_, err := r.FindInRuns(t.Context(), []string{"still running"})
	must(t, err)

	r.indexNow()
	equal(t, []string{"fresh", "skipped", "indexed"}, r.listed(Query{}))
	equal(t, "", r.page(Query{Value: "ord_17"}).Incomplete)
	r.wantFound("skipped", TypeCall)
	r.wantFound("never", "")
}

func TestAnIndexThatHasLostAPartIsPassedOver(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	ix := w.newIndex()
	r := w.idle(Options{Index: ix})
	r.write(orderRecord("c", "ord_17"))
	r.indexNow()
	ix.lost.Store(true)
	equal(t, []string{"c"}, r.listed(Query{Value: "ord_17"}))
	r.wantFound("c", TypeCall)
}

// moved is a store whose entries before a position are in a history that is away.
type moved struct {
	store.Store
	before store.Position
}

func (s moved) Read(ctx context.Context, log string, span store.Span) ([]store.Entry, error) {
	entries, _ := s.Store.Read(ctx, log, span)
	if entries = slices.DeleteFunc(entries, func(e store.Entry) bool { return e.Position < s.before }); len(entries) < span.Limit {
		return entries, store.ErrHistoryAway
	}
	return entries, nil
}

func TestWhileTheHistoryIsAway(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	ix := w.newIndex()
	r := w.idle(Options{Index: ix})
	r.write(orderRecord("moved", "ord_17"))
	r.indexNow()
	w.pass(time.Second)
	w.Store = moved{w.Store, r.chains.now()}
	ix.away.Store(true)
	r.write(orderRecord("fresh", "ord_17"))

	for _, q := range []Query{{}, {Agent: "bot"}, {Value: "ord_17"}} {
		equal(t, []string{"fresh"}, r.listed(q))
		equal(t, historyAway, r.page(q).Incomplete)
	}
	r.wantFound("fresh", TypeCall)
	_, err := r.find("moved")
	wantErr(t, store.ErrHistoryAway, err)
	_, err = r.Scan(t.Context(), Query{}, func(Record) bool { return true })
	wantErr(t, store.ErrHistoryAway, err)
}

func TestOnlyTheCallsThatNeedOneGetAPointer(t *testing.T) {
	t.Parallel()
	w := memoryWorld(t)
	plain, inRun, unknown := callRecord("plain"), callRecord("in a run"), callRecord("unknown")
	inRun.Run, unknown.Outcome = "r", call.Unknown
	w.idle(Options{}).write(plain, inRun, unknown)
	stored, err := w.Get(t.Context(), pointerKey(TypeCall, plain.ID), pointerKey(TypeCall, inRun.ID), pointerKey(TypeCall, unknown.ID))
	must(t, err)
	equal(t, []bool{false, true, true}, []bool{stored[0].Exists(), stored[1].Exists(), stored[2].Exists()})
}
