package upgrade

import (
	"encoding/binary"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/redis/go-redis/v9"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/internal/recovery/delivery"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/embedded"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/redisstore"
	"github.com/toolgw/toolgw/test/rig"
)

// lastCall begins the key of a record whose own time says when a run had its last call. Only a store sets
// that time, so it is changed in the store's bytes.
const lastCall = "resume/last/"

// queuedUntil finds when a queued action's delivery expires. The new time has as many digits, so lengths stay right.
var queuedUntil = regexp.MustCompile(`("queued_until":)\d+`)

// extendRedis makes the records of a Redis store last for fifty years.
func extendRedis(t *testing.T, url string, client *redis.Client) {
	keys, err := client.Keys(t.Context(), "*:r:*").Result()
	must(t, err)
	var records []string
	for _, key := range keys {
		_, name, _ := strings.Cut(key, ":r:")
		records = append(records, name)
	}
	s, err := redisstore.Open(t.Context(), url, redisstore.Options{})
	must(t, err)
	extendExpiry(t, s, records)
	for i, key := range keys {
		if strings.HasPrefix(records[i], lastCall) {
			const afterFormatAndToken = 9
			must(t, client.SetRange(t.Context(), key, afterFormatAndToken, string(farOff())).Err())
		}
	}
}

// extendEmbedded does the same for the embedded store in a folder.
func extendEmbedded(t *testing.T, dir string) {
	var records []string
	eachRecord(t, dir, func(_ *pebble.DB, key string, _ []byte) { records = append(records, key) })
	s, err := embedded.Open(dir, nil)
	must(t, err)
	extendExpiry(t, s, records)
	eachRecord(t, dir, func(db *pebble.DB, key string, row []byte) {
		if strings.HasPrefix(key, lastCall) {
			const afterToken = 8
			copy(row[afterToken:], farOff())
			must(t, db.Set([]byte("r"+key), row, pebble.Sync))
		}
	})
}

func farOff() []byte {
	return binary.BigEndian.AppendUint64(nil, uint64(time.Now().Add(fiftyYears).UnixMicro()))
}

func eachRecord(t *testing.T, dir string, visit func(db *pebble.DB, key string, row []byte)) {
	db, err := pebble.Open(filepath.Join(dir, "store"), &pebble.Options{})
	must(t, err)
	rows, err := db.NewIter(&pebble.IterOptions{LowerBound: []byte("r"), UpperBound: []byte("s")})
	must(t, err)
	for rows.First(); rows.Valid(); rows.Next() {
		visit(db, string(rows.Key()[1:]), slices.Clone(rows.Value()))
	}
	must(t, rows.Close())
	must(t, db.Close())
}

// extendExpiry makes done actions, approvals, limit counters, kept answers, deliveries and steps last for
// fifty years, which no config can do. It changes only times, and closes the store.
func extendExpiry(t *testing.T, s store.Store, records []string) {
	defer func() { must(t, s.Close()) }()
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New(rig.Secret)})
	must(t, err)
	end := s.Now().Add(fiftyYears)
	for _, key := range records {
		stored, err := store.GetOne(t.Context(), s, key)
		must(t, err)
		w := store.Write{Key: key, Blind: true, Token: store.NewToken(), Value: stored.Value, TTL: fiftyYears}
		under := func(prefix string) bool { return strings.HasPrefix(key, prefix) }
		switch {
		case !stored.Exists():
			continue
		case path.Dir(key) == "limit":
			counter, err := keyring.UnsealValue[map[string][]map[string]jsontext.Value](keys, key, stored.Value)
			must(t, err)
			postpone(t, counter["spent"][0], "slot")
			w.Value = keyring.SealValue(keys, key, counter)
		case path.Dir(key) == "approval":
			ticket, err := keyring.UnsealValue[approval.Ticket](keys, key, stored.Value)
			must(t, err)
			ticket.Expires = end
			w.Value, w.Join = keyring.SealValue(keys, key, ticket), []store.Place{{Index: "approvals", Score: ticket.Created.UnixMicro()}}
			if ticket.State == approval.Pending {
				w.Join = append(w.Join, store.Place{Index: "approvals/pending", Score: end.UnixMicro()})
			}
		case under("resume/head/"):
			head, err := keyring.UnsealValue[map[string]jsontext.Value](keys, key, stored.Value)
			must(t, err)
			postpone(t, head, "began")
			w.Value = keyring.SealValue(keys, key, head)
		case under("delivery/id/"):
			d, err := keyring.UnsealValue[delivery.Delivery](keys, key, stored.Value)
			must(t, err)
			d.Expires = end
			w.Value, w.Join = keyring.SealValue(keys, key, d), []store.Place{{Index: "delivery/deadlines", Score: end.UnixMicro()}}
		case under("steps/reminders/"):
			w.Join = []store.Place{{Index: "steps/reminders", Score: end.UnixMicro()}}
		case under("action/"):
			plain, err := keys.Unseal(key, stored.Value)
			must(t, err)
			w.Value = keys.Seal(key, queuedUntil.ReplaceAll(plain, []byte("${1}"+strconv.FormatInt(end.UnixMicro(), 10))))
		case under("resume/"), under("jobs/resume/"), under("delivery/call/"), under("delivery/due/"):
		case under("approval/") && strings.Contains(key, "/call/"):
		default:
			continue
		}
		_, err = store.Swap(t.Context(), s, w)
		must(t, err)
	}
}

// postpone adds fifty years to a member that is a time in microseconds.
func postpone(t *testing.T, object map[string]jsontext.Value, name string) {
	at, err := strconv.ParseInt(string(object[name]), 10, 64)
	must(t, err)
	object[name] = strconv.AppendInt(nil, at+fiftyYears.Microseconds(), 10)
}
