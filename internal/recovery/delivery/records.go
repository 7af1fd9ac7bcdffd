package delivery

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

// The indexes that list a delivery until it is closed. So do those of its run and its object.
const (
	// openIndex goes by when they were queued.
	openIndex = "deliveries"
	// deadlineIndex goes by when they expire. One that has ended is due there a moment later.
	deadlineIndex = "delivery/deadlines"
)

const (
	// lanesIndex lists the lanes that may have deliveries.
	lanesIndex = "delivery/lanes"
	// changedKey is written whenever a delivery is added or closed, so its token shows whether a count still stands.
	changedKey = "delivery/changed"

	callerGroups = 8
	pageSize     = 256
	day          = 24 * time.Hour
)

// errChanged means that another gateway, or an operator, has changed a delivery since it was read.
var errChanged = errors.New("the delivery has just changed")

func recordKey(id string) string { return "delivery/id/" + id }

func callKey(id string) string { return "delivery/call/" + id }

func runIndex(s Scope) string { return "delivery/run/" + s.Run }

// records reads and writes deliveries. They are sealed in the store.
type records struct {
	store store.Store
	keys  *keyring.Keyring
	// retention is how long a closed delivery is kept. Zero means forever.
	retention time.Duration
}

// laneOf returns the index that lists a delivery while it is open and waits for no other. Deliveries share a lane if
// they are for one tool and their callers fall into one group, so an upstream has a bounded number of lanes.
func (rs records) laneOf(d *Delivery) string {
	group := crc32.ChecksumIEEE([]byte(d.Agent+"\x00"+d.User)) % callerGroups
	return "delivery/due/" + rs.keys.Name("lane", d.Upstream, d.Listed, strconv.Itoa(int(group)))
}

// load returns nil if there is no such delivery.
func (rs records) load(ctx context.Context, id string) (*Delivery, error) {
	stored, err := store.GetOne(ctx, rs.store, recordKey(id))
	if err != nil || !stored.Exists() {
		return nil, err
	}
	return rs.decode(recordKey(id), stored)
}

func (rs records) decode(key string, stored store.Record) (*Delivery, error) {
	d, err := keyring.UnsealValue[Delivery](rs.keys, key, stored.Value)
	if err != nil {
		return nil, err
	}
	d.token = stored.Token
	return &d, nil
}

// members lists the deliveries in an index. An error is the last thing that it yields.
func (rs records) members(ctx context.Context, index string, page store.Page) iter.Seq2[*Delivery, error] {
	return func(yield func(*Delivery, error) bool) {
		for m, err := range store.Members(ctx, rs.store, index, page) {
			var d *Delivery
			if err == nil {
				d, err = rs.decode(m.Key, m.Record)
			}
			if !yield(d, err) || err != nil {
				return
			}
		}
	}
}

// put returns the write that stores a delivery which is not closed, provided that its record still has d's token.
// The record has no TTL, because the later deliveries of its run wait for it to be closed.
func (rs records) put(d *Delivery) store.Write {
	key, deadline := recordKey(d.ID), d.Expires
	if !d.State.Open() || !rs.store.Now().Before(d.Expires) {
		deadline = d.Due
	}
	w := store.Write{Key: key, If: d.token, Token: store.NewToken(), Value: keyring.SealValue(rs.keys, key, d), Join: []store.Place{
		{Index: openIndex, Score: d.Queued.UnixMicro()}, {Index: deadlineIndex, Score: deadline.UnixMicro()},
	}}
	for _, index := range d.Scope.sequences() {
		w.Join = append(w.Join, store.Place{Index: index, Score: d.Queued.UnixMicro()})
	}
	if due := rs.laneOf(d); d.State.Open() && !d.Behind {
		w.Join = append(w.Join, store.Place{Index: due, Score: d.Due.UnixMicro()})
	} else {
		w.Leave = []string{due}
	}
	return w
}

// replace stores next in place of d, and then makes d equal to it. It returns errChanged if the record is no longer d.
func (rs records) replace(ctx context.Context, d *Delivery, next Delivery) error {
	stays := next.State == d.State && d.State.Open()
	if !stays && !slices.Contains(transitions[d.State], next.State) {
		return fmt.Errorf("the delivery %s cannot go from %s to %s", d.ID, d.State, next.State)
	}
	w := rs.put(&next)
	result, err := store.Swap(ctx, rs.store, w)
	if err != nil {
		return err
	}
	if !result.Applied {
		return errChanged
	}
	next.token = w.Token
	*d = next
	return nil
}

// create returns the writes of a new delivery, and sets its size. The record comes last, because it needs the others.
func (rs records) create(d *Delivery, c *Call) []store.Write {
	left := max(d.Expires.Sub(rs.store.Now()), 0) + store.StepMargin
	content := store.Write{Key: callKey(d.ID), Token: store.NewToken(), Value: keyring.SealValue(rs.keys, callKey(d.ID), c), TTL: left}
	d.Size = int64(len(content.Value))
	record := rs.put(d)
	record.Last = true
	return []store.Write{content, rs.noteLane(d, left+day), noteChange(), record}
}

// laneNote says that an upstream has a lane.
type laneNote struct {
	Upstream string `json:"upstream"`
	Index    string `json:"index"`
}

// noteLane returns the write that lists a delivery's lane. There is a note for each day on which deliveries expire, so
// that one with a short life cannot cut short the note that another needs.
func (rs records) noteLane(d *Delivery, ttl time.Duration) store.Write {
	note := laneNote{Upstream: d.Upstream, Index: rs.laneOf(d)}
	key := note.Index + "/" + strconv.FormatInt(d.Expires.Truncate(day).Unix(), 10)
	return store.Write{Key: key, Token: store.NewToken(), Value: keyring.SealValue(rs.keys, key, note), TTL: ttl, Join: []store.Place{{Index: lanesIndex}}}
}

// lanes returns the indexes that noteLane has listed, by their upstream.
func (rs records) lanes(ctx context.Context) (map[string][]string, error) {
	lanes := map[string][]string{}
	for m, err := range store.Members(ctx, rs.store, lanesIndex, store.Page{Limit: pageSize}) {
		if err != nil {
			return nil, err
		}
		if note, err := keyring.UnsealValue[laneNote](rs.keys, m.Key, m.Value); err == nil && !slices.Contains(lanes[note.Upstream], note.Index) {
			lanes[note.Upstream] = append(lanes[note.Upstream], note.Index)
		}
	}
	return lanes, nil
}

func noteChange() store.Write {
	return store.Write{Key: changedKey, Blind: true, Token: store.NewToken(), Value: []byte{1}, TTL: day}
}

// closed returns the writes that take an ended delivery out of all indexes, and delete its call. The record is kept,
// because it says what became of a call that the audit log shows as queued. Its write comes last.
func (rs records) closed(d *Delivery) []store.Write {
	record := rs.put(d)
	for _, place := range record.Join {
		record.Leave = append(record.Leave, place.Index)
	}
	record.Join, record.TTL, record.Last = nil, rs.retention, true
	return []store.Write{{Key: callKey(d.ID), Blind: true}, noteChange(), record}
}
