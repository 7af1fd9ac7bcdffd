package limit

import (
	"bytes"
	"context"
	"time"

	"github.com/toolgw/toolgw/internal/call"
)

// Checking a body makes copies of it, and a rule or a schema makes a tree with a node for each of its
// values. These numbers say how much memory that takes at worst.
const (
	copiesInWork = 4
	// copiesInStore are made as an answer is encoded, sealed and committed.
	copiesInStore = 8
	// treePerValue is what a rule's tree takes. workPerValue also covers a schema's errors.
	treePerValue = 256
	workPerValue = 512
	// treePerObject is what an object with members adds in a rule's tree, for the maps that hold them.
	treePerObject = 768
	// mostTree is what the largest tree takes that a rule builds.
	mostTree = 128 << 20
	// mostValues is where rules and schemas give up, without building a tree.
	mostValues = 500_000
	// lightWork is done without waiting. It is over before the scheduler turns to another call, so
	// such work does not pile up.
	lightWork = 1 << 20
)

// values returns a number that is no lower than that of the values in a JSON, form or XML body.
func values(body []byte) (n int64) {
	for _, mark := range []byte(",[{=<") {
		n += int64(bytes.Count(body, []byte{mark}))
	}
	return min(n, mostValues)
}

// TreeSize returns how much memory arguments take once rules have read them.
func TreeSize(args []byte) int64 {
	objects := int64(bytes.Count(args, []byte("{")) - bytes.Count(args, []byte("{}")))
	return 2*int64(len(args)) + min(treePerValue*values(args)+treePerObject*objects, mostTree)
}

// workOn returns how much memory it takes to check a body, or zero if that is too little to count.
func workOn(body []byte) int64 {
	size := int64(len(body))
	if (copiesInWork+treePerValue+treePerObject)*size <= lightWork {
		return 0
	}
	if cost := max(copiesInWork*size+workPerValue*values(body), TreeSize(body)); cost > lightWork {
		return cost
	}
	return 0
}

// workOnCompressed returns how much memory it takes to decompress a body, whose size cannot be known
// in advance.
func (r *Room) workOnCompressed() int64 { return max(3*r.config.Requests.MaxBody, workSpace/4) }

// AwaitDecompressing waits for the memory with which to decompress a request. It is held until
// AwaitParsing or Rest. The problem says that ctx has ended.
func (r *Room) AwaitDecompressing(ctx context.Context) *call.Problem {
	if r == nil {
		return nil
	}
	return r.awaitParsing(ctx, r.workOnCompressed())
}

// AwaitParsing waits for the memory with which to check a request's body. It is held until Rest. The
// problem says that ctx has ended, or that the caller was revoked meanwhile.
func (r *Room) AwaitParsing(ctx context.Context, body []byte) *call.Problem {
	if r == nil {
		return nil
	}
	cost := workOn(body)
	r.mu.Lock()
	r.parseCost = cost
	r.mu.Unlock()
	return r.awaitParsing(ctx, cost)
}

func (r *Room) awaitParsing(ctx context.Context, cost int64) *call.Problem {
	r.Release(parsing)
	if cost == 0 || r.Take(parsing, cost) == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	problem := busy(parsing)
	stop := r.OnRevoked(func(revoked *call.Problem) { problem = revoked; cancel() })
	granted := r.hold(parsing).Await(ctx, cost, r.bound(parsing))
	stop()
	if granted {
		return nil
	}
	return problem
}

// AwaitJudging waits for the memory with which to check and record an answer, which may be nil. It is
// held until Rest. Those who hold it only compute, so the wait is short and needs no context.
func (r *Room) AwaitJudging(answer *call.Response) {
	if r == nil || answer == nil {
		return
	}
	cost := workOn(answer.Body)
	if answer.Header["Content-Encoding"] != nil {
		cost = r.workOnCompressed()
	}
	r.mu.Lock()
	cost += r.parseCost // conditions, undo and marks read the request again
	r.mu.Unlock()
	if cost > 0 {
		r.hold(judging).Await(context.Background(), cost, r.bound(judging))
	}
}

// AwaitStoring waits up to patience for the memory with which to store an answer, which may be nil. The
// answer must be stored even without it, and then counts all the same.
//
// Call done when the store has the answer, which may be after the call has ended. Later answers then
// wait for a slow store, and do not pile up in its queue. done is nil for an answer that does not count.
func (r *Room) AwaitStoring(answer *call.Response, patience time.Duration) (done func()) {
	if r == nil || answer == nil || len(answer.Body) <= Small || int64(len(answer.Body)) > r.config.Requests.MaxStored {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	size := int64(len(answer.Body))
	work, late := r.newHold(storing), r.newHold(answers)
	if !work.Await(ctx, copiesInStore*size, r.bound(storing)) {
		late.Set(copiesInStore * size)
	}
	return func() { work.Release(); late.Release() }
}

// Rest gives back the memory for work. Call it before the call waits for anything slow.
func (r *Room) Rest() { r.Release(parsing, judging) }
