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

	rooms *rooms
	// Steps are those of the runs that wait for these requests.
	Steps *Steps
}

// New returns the approvals in a store. keep is called for the done steps of a run that waits.
func New(s store.Store, k *keyring.Keyring, retention time.Duration, keep Keep) *Approvals {
	return &Approvals{
		store: s, keys: k, retention: retention,
		rooms: &rooms{store: s, keys: k, asking: map[string][]chan struct{}{}, seed: maphash.MakeSeed()},
		Steps: &Steps{store: s, keys: k, keep: keep},
	}
}

// Ticket is the stored record of a request, as a call last read it.
type Ticket struct {
	Request `json:"request"`
	// Watched is the digest of the watched object that the operator is shown.
	Watched string `json:"watched,omitempty"`
	// Calls with equal content share a request even if their idempotency keys differ. Joined holds
	// the keys of all their actions, and ActionKey is the key of the action that used the approval.
	Joined    []string `json:"joined,omitempty"`
	ActionKey string   `json:"action_key,omitempty"`
	// Spending names the last call that used it. Only that call can give it back.
	Spending string `json:"spending,omitempty"`

	token store.Token
	// written is when the record was last stored.
	written time.Time
}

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

// swap stores a change, and returns the ticket as it then stands.
func (a *Approvals) swap(ctx context.Context, changed Ticket) (_ *Ticket, applied bool, _ error) {
	result, err := store.Swap(ctx, a.store, a.put(&changed))
	if err != nil || result.Applied {
		return &changed, result.Applied, err
	}
	current, err := a.decode(ticketKey(changed.ID), result.Current)
	return current, false, err
}

// decode returns nil for a record that does not exist.
func (a *Approvals) decode(key string, stored store.Record) (*Ticket, error) {
	if !stored.Exists() {
		return nil, nil
	}
	t, err := keyring.UnsealValue[Ticket](a.keys, key, stored.Value)
	t.token, t.written = stored.Token, stored.Time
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
