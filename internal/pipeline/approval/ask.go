package approval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// maxJoined bounds the idempotency keys that are remembered for one request, and maxAskers its runs.
const (
	maxJoined = 64
	maxAskers = 256
)

// The requests for one caller's content form a chain, in which each id is computed from the one
// before. Calls that ask at the same moment therefore compute the same id, and make one request
// between them. A separate record names the latest, so that the chain need not be walked.

func latestKey(name string) string { return "approval/latest/" + name }

func nextID(keys *keyring.Keyring, name, previous string) string {
	sum := sha256.Sum256([]byte(keys.Name("approval", name, previous)))
	return "apr_" + hex.EncodeToString(sum[:10])
}

// Latest returns the last request for the content with a name, or nil.
func (a *Approvals) Latest(ctx context.Context, name string) (*Ticket, error) {
	hint, err := store.GetOne(ctx, a.store, latestKey(name))
	if err != nil {
		return nil, err
	}
	var latest *Ticket
	if hint.Exists() {
		if latest, err = a.load(ctx, string(hint.Value)); err != nil || latest != nil && latest.Open() {
			return latest, err
		}
	}
	for {
		next, err := a.load(ctx, nextID(a.keys, name, latest.id()))
		if err != nil || next == nil {
			return latest, err
		}
		latest = next
	}
}

// Asking is a new request.
type Asking struct {
	// Previous is what Latest returned, and is not open.
	Previous *Ticket
	// Standing is what Identities.Find returned for the Ticket's Identity, if it has one.
	Standing Standing
	// Ticket has its Name, its Askers and all that describes its call.
	Ticket  Ticket
	Content Content
	// Recipe is JSON that says how to read the watched object again. It is nil if there is none.
	Recipe jsontext.Value
	// Call is what Deliver is given once the request is approved. It is needed if the Ticket has Send.
	Call       []byte
	Expires    time.Duration
	MaxPending int
	// With returns writes to commit with the request.
	With func(*Ticket, Content) []store.Write
}

// Ask makes a request, or returns the one that another call has just made. A rollback may have
// withdrawn it already.
func (a *Approvals) Ask(ctx context.Context, ask Asking) (*Ticket, error) {
	now, t := a.store.Now(), ask.Ticket
	t.ID, t.State, t.Created, t.Expires = nextID(a.keys, t.Name, ask.Previous.id()), Pending, now.UTC(), now.Add(ask.Expires).UTC()
	succeeds := ask.Previous != nil && ask.Previous.State == Outdated
	if succeeds { // whoever waited for that request now waits for this one
		t.share(ask.Previous.Askers, ask.Previous.Joined)
	}
	if succeeds && len(ask.Previous.Decisions) == 0 {
		t.Changes = ask.Previous.Changes + 1
	}

	leave, err := a.rooms.enter(ctx, t.Agent, ask.MaxPending)
	defer leave()
	if errors.Is(err, ErrTooMany) { // this very request may be the one that took the last place
		if same, _ := a.load(ctx, t.ID); same != nil {
			return same, nil
		}
	}
	if err != nil {
		return nil, err
	}
	// The steps are kept first, so that no crash can leave a request whose run forgets them.
	for _, asker := range t.Askers {
		if err := a.await(ctx, &t, asker.Digest); err != nil {
			return nil, err
		}
	}
	if err := a.contents.addHistory(ctx, &ask.Content, ask.Previous); err != nil {
		return nil, err
	}
	if t.Identity != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, makeTime)
		defer cancel()
		if err := a.Identities.take(ctx, &t, ask.Standing); err != nil {
			return nil, err
		}
	}
	if err := a.contents.put(ctx, &t, ask.Content, a.lifetime(&t)); err != nil {
		return nil, err
	}
	if t.Send {
		if err := a.Sends.put(ctx, &t, ask.Call); err != nil {
			return nil, err
		}
	}

	hint := store.Write{Key: latestKey(t.Name), Blind: true, Token: store.NewToken(), Value: []byte(t.ID), TTL: a.lifetime(&t)}
	writes := append([]store.Write{a.put(&t), hint}, ask.With(&t, ask.Content)...)
	if ask.Recipe != nil {
		writes = append(writes, a.Watches.put(recipeKey(t.ID), &t, keyring.SealValue(a.keys, recipeKey(t.ID), ask.Recipe)))
	}
	if succeeds {
		outdated := *ask.Previous
		outdated.Successor = t.ID
		writes = append(writes, a.put(&outdated))
	}
	results, err := a.commit(ctx, writes...)
	if err != nil {
		return nil, err
	}
	if !results[0].Applied {
		first, err := a.decode(ticketKey(t.ID), results[0].Current)
		if err == nil && first != nil && first.CallID != t.CallID {
			a.Sends.forget(ctx, &t)
		}
		return first, err
	}
	if succeeds {
		a.Sends.forget(ctx, ask.Previous)
	}
	_ = a.rooms.add(ctx, &t, 1) // the request stands, even if it is not counted
	return a.Rollbacks().heedFences(ctx, &t)
}

// share adds the askers and the action keys that the request lacks, and reports whether there were any.
func (t *Ticket) share(askers []Asker, actionKeys []string) (added bool) {
	for _, asker := range askers {
		if t.Open() && len(t.Askers) < maxAskers && !slices.ContainsFunc(t.Askers, func(other Asker) bool { return other.Digest == asker.Digest && other.Run == asker.Run }) {
			t.Askers, added = append(slices.Clip(t.Askers), asker), true
		}
	}
	for _, key := range actionKeys {
		if key != "" && len(t.Joined) < maxJoined && !slices.Contains(t.Joined, key) {
			t.Joined, added = append(slices.Clip(t.Joined), key), true
		}
	}
	return added
}

// Join notes that a call shares a request, which may be another run's. Its run is then told of each
// decision, and its retries are answered from whichever action uses the approval.
func (a *Approvals) Join(ctx context.Context, t *Ticket, asker Asker, actionKey string) (*Ticket, error) {
	err := a.await(ctx, t, asker.Digest)
	for err == nil && t != nil && (t.Open() || t.State == Used) {
		joined := *t
		if !joined.share([]Asker{asker}, []string{actionKey}) {
			return a.Rollbacks().heedFences(ctx, t)
		}
		t, _, err = a.swap(ctx, t, joined)
	}
	return t, err
}

// Wait returns the request as soon as it is no longer pending, until has come, or ctx has ended.
func (a *Approvals) Wait(ctx context.Context, t *Ticket, until time.Time) (_ *Ticket, err error) {
	for err == nil && t != nil && t.State == Pending && time.Now().Before(until) {
		select {
		case <-time.After(min(time.Until(until), 100*time.Millisecond)):
			t, err = a.load(context.WithoutCancel(ctx), t.ID)
		case <-ctx.Done():
			return t, nil
		}
	}
	return t, err
}
