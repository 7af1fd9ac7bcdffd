package approval

import (
	"context"
	"hash/maphash"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// The index of pending requests is ordered by expiry, so that a list can start after those
// which have expired. The index of all requests is ordered by creation.
const (
	pendingIndex = "approvals/pending"
	allIndex     = "approvals"
)

// Approvals are the requests in one store.
type Approvals struct {
	store store.Store
	keys  *keyring.Keyring
	// retention is how long a request is kept after it has expired.
	retention time.Duration

	announce Announce

	contents contents
	rooms    *rooms
	Watches  *Watches
	// Steps are those of the runs that wait for these requests.
	Steps      *Steps
	Identities Identities
	Sends      Sends
}

// New returns the approvals in a store. keep is called for the done steps of a run that waits.
func New(s store.Store, k *keyring.Keyring, retention time.Duration, keep Keep, announce Announce, deliver Deliver) *Approvals {
	a := &Approvals{
		store: s, keys: k, retention: retention, announce: announce, contents: contents{s, k}, Watches: newWatches(s, k),
		rooms: &rooms{store: s, keys: k, asking: map[string][]chan struct{}{}, seed: maphash.MakeSeed()},
		Steps: &Steps{store: s, keys: k, keep: keep},
	}
	a.Identities, a.Sends = Identities{a}, Sends{a, deliver}
	return a
}

// Now is the time on the store's clock, as an Asker needs it.
func (a *Approvals) Now() time.Time { return a.store.Now().UTC() }

func ticketKey(id string) string  { return "approval/" + id }
func contentKey(id string) string { return "approval/" + id + "/content" }

func (a *Approvals) lifetime(t *Ticket) time.Duration {
	return max(t.Expires.Sub(a.store.Now()), 0) + max(a.retention, 24*time.Hour)
}

// put returns the write that stores a changed copy of a ticket.
func (a *Approvals) put(t *Ticket) store.Write {
	key := ticketKey(t.ID)
	w := store.Write{
		Key: key, If: t.token, Token: store.NewToken(), Value: keyring.SealValue(a.keys, key, t), TTL: a.lifetime(t),
		Join: []store.Place{{Index: allIndex, Score: t.Created.UnixMicro()}},
	}
	if t.State == Pending {
		w.Join = append(w.Join, store.Place{Index: pendingIndex, Score: t.Expires.UnixMicro()})
	} else {
		w.Leave = []string{pendingIndex}
	}
	t.token = w.Token
	return w
}

func (a *Approvals) commit(ctx context.Context, writes ...store.Write) ([]store.Result, error) {
	return a.store.Commit(ctx, store.Batch{Writes: writes})
}

// swap stores next in place of t, and returns the ticket as it then stands.
func (a *Approvals) swap(ctx context.Context, t *Ticket, next Ticket) (_ *Ticket, applied bool, _ error) {
	return a.change(ctx, t, next, a.commit)
}

// change is swap by way of commit, with notices in the same batch. It keeps the agent's tally, but a
// tally that cannot be written stops nothing.
func (a *Approvals) change(ctx context.Context, t *Ticket, next Ticket, commit Commit, notices ...store.Write) (_ *Ticket, applied bool, _ error) {
	if err := a.Sends.prepare(ctx, t, &next); err != nil {
		return nil, false, err
	}
	leaves, enters := t.State == Pending && next.State != Pending, t.State != Pending && next.State == Pending
	if leaves {
		_ = a.rooms.add(ctx, t, -1)
	}
	for i := range notices {
		notices[i].Last = true // or one could be taken up before Stands can find its decision
	}
	results, err := commit(ctx, append([]store.Write{a.put(&next)}, notices...)...)
	if err != nil {
		return nil, false, err
	}
	applied = results[0].Applied
	if applied && enters || !applied && leaves {
		_ = a.rooms.add(ctx, t, 1)
	}
	if applied && (!next.Send || next.State == Denied) {
		a.Sends.forget(ctx, t)
	}
	if applied {
		return &next, true, nil
	}
	current, err := a.decode(ticketKey(t.ID), results[0].Current)
	return current, false, err
}

// decode returns nil for a record that does not exist.
func (a *Approvals) decode(key string, stored store.Record) (*Ticket, error) {
	if !stored.Exists() {
		return nil, nil
	}
	t, err := keyring.UnsealValue[Ticket](a.keys, key, stored.Value)
	t.token, t.written = stored.Token, stored.Time
	t.fillIn()
	if expired, possible := t.after(expire); possible && !a.store.Now().Before(t.Expires) {
		t = expired
	}
	return &t, err
}

func (a *Approvals) load(ctx context.Context, id string) (*Ticket, error) {
	if strings.Contains(id, "/") { // its key would be that of another kind of record
		return nil, nil
	}
	stored, err := store.GetOne(ctx, a.store, ticketKey(id))
	if err != nil {
		return nil, err
	}
	return a.decode(ticketKey(id), stored)
}
