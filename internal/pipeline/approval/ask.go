package approval

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// maxJoined bounds the idempotency keys that are remembered for one request.
const maxJoined = 64

// The requests for one caller's content form a chain, in which each id is computed from the one
// before. Calls that ask at the same moment therefore compute the same id, and make one request
// between them. A separate record names the latest, so that the chain need not be walked.

func latestKey(name string) string { return "approval/latest/" + name }

func (a *Approvals) nextID(name, previous string) string {
	sum := sha256.Sum256([]byte(a.keys.Name("approval", name, previous)))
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
		next, err := a.load(ctx, a.nextID(name, latest.id()))
		if err != nil || next == nil {
			return latest, err
		}
		latest = next
	}
}

func (t *Ticket) id() string {
	if t == nil {
		return ""
	}
	return t.ID
}

// Open reports whether the request may yet be used.
func (t *Ticket) Open() bool { return t.State == Pending || t.State == Approved }

// Refuses reports whether the request was denied, and that denial has not expired.
func (a *Approvals) Refuses(t *Ticket) bool {
	return t.State == Denied && a.store.Now().Before(t.Expires)
}

// Asking is a new request.
type Asking struct {
	// Name stands for the caller and the whole content.
	Name string
	// Run is as for Await.
	Run string
	// Previous is what Latest returned, and is not open.
	Previous   *Ticket
	Ticket     Ticket
	Content    Content
	Expires    time.Duration
	MaxPending int
	// With returns writes to commit with the request, given its id.
	With func(id string) []store.Write
}

// Ask makes a request, or returns the one that another call has just made.
func (a *Approvals) Ask(ctx context.Context, ask Asking) (*Ticket, error) {
	now, t := a.store.Now(), ask.Ticket
	t.ID, t.State, t.Created, t.Expires = a.nextID(ask.Name, ask.Previous.id()), Pending, now.UTC(), now.Add(ask.Expires).UTC()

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
	if err := a.Await(ctx, &t, ask.Run); err != nil {
		return nil, err
	}
	if err := a.addHistory(ctx, &ask.Content, ask.Previous); err != nil {
		return nil, err
	}
	// Two calls that ask at once may have read different versions of the watched object. The content
	// that is stored first wins, and the request takes its digest, so an operator never sees one
	// version and approves another.
	shown := storedContent{ask.Content, t.Watched}
	result, err := store.Swap(ctx, a.store, store.Write{
		Key: contentKey(t.ID), Token: store.NewToken(), Value: keyring.SealValue(a.keys, contentKey(t.ID), shown), TTL: a.lifetime(&t),
	})
	if err == nil && !result.Applied {
		shown, err = keyring.UnsealValue[storedContent](a.keys, contentKey(t.ID), result.Current.Value)
	}
	if err != nil {
		return nil, err
	}
	t.Watched = shown.Digest

	hint := store.Write{Key: latestKey(ask.Name), Blind: true, Token: store.NewToken(), Value: []byte(t.ID), TTL: a.lifetime(&t)}
	results, err := a.store.Commit(ctx, store.Batch{Writes: append([]store.Write{a.put(&t), hint}, ask.With(t.ID)...)})
	if err != nil {
		return nil, err
	}
	if !results[0].Applied {
		return a.decode(ticketKey(t.ID), results[0].Current)
	}
	_ = a.rooms.add(ctx, &t, 1) // the request stands, even if it is not counted
	return &t, nil
}

type storedContent struct {
	Content Content `json:"content"`
	Digest  string  `json:"digest,omitempty"`
}

func (a *Approvals) addHistory(ctx context.Context, content *Content, previous *Ticket) error {
	if previous == nil {
		return nil
	}
	content.Previous, content.RanAs = previous.ID, previous.Action
	if previous.State != Outdated && previous.State != Denied {
		return nil
	}
	before, err := a.content(ctx, previous.ID)
	content.WatchedBefore = before.Watched
	return err
}

func (a *Approvals) content(ctx context.Context, id string) (Content, error) {
	stored, err := store.GetOne(ctx, a.store, contentKey(id))
	if err != nil || !stored.Exists() {
		return Content{}, err
	}
	shown, err := keyring.UnsealValue[storedContent](a.keys, contentKey(id), stored.Value)
	return shown.Content, err
}

// Join notes that a call with its own action key shares a request. The retries of that call are
// then answered from whichever action uses the approval.
func (a *Approvals) Join(ctx context.Context, t *Ticket, actionKey string) (_ *Ticket, err error) {
	for err == nil && t != nil && (t.Open() || t.State == Used) && actionKey != "" && !slices.Contains(t.Joined, actionKey) && len(t.Joined) < maxJoined {
		joined := *t
		joined.Joined = append(slices.Clip(t.Joined), actionKey)
		t, _, err = a.swap(ctx, joined)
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
