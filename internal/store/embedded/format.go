package embedded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/toolgw/toolgw/internal/store"
)

// format is the version of the layout below. Numbers are 8 bytes, big-endian;
// times are microseconds; a name follows its length as a uvarint.
//
//	c                  the latest time given out
//	i name score key   a place in an index
//	l name position    an entry of a log
//	r key              token, time, expiry, count of places, (name score)..., value
//	v                  the format, in decimal
//	x expiry key       a record that expires
const format = 1

var (
	clockKey  = []byte("c")
	formatKey = []byte("v")

	errDamaged = errors.New("a stored record is damaged")
	errNewer   = errors.New("written by a newer toolgw")
)

// checkFormat reports whether the database names a format, and fails unless it is this one.
func checkFormat(db *pebble.DB) (formatted bool, _ error) {
	found, err := get(db, formatKey)
	if found != nil && string(found) != strconv.Itoa(format) {
		return true, fmt.Errorf("%w (format %q, this one reads %d): upgrade toolgw", errNewer, found, format)
	}
	return found != nil, err
}

// setFormat names the format in a new database.
func setFormat(db *pebble.DB) error {
	if formatted, err := checkFormat(db); formatted || err != nil {
		return err
	}
	return db.Set(formatKey, []byte(strconv.Itoa(format)), pebble.Sync)
}

func appendNumber(b []byte, n int64) []byte { return binary.BigEndian.AppendUint64(b, uint64(n)) }

func number(b []byte) int64 { return int64(binary.BigEndian.Uint64(b)) }

func appendName(b []byte, name string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(name))), name...)
}

func recordKey(key string) []byte { return append([]byte{'r'}, key...) }

func expiryKey(expiry int64, key string) []byte {
	return append(appendNumber([]byte{'x'}, expiry), key...)
}

func placeKey(p store.Place, key string) []byte {
	return append(appendNumber(appendName([]byte{'i'}, p.Index), p.Score), key...)
}

func entryKey(log string, p store.Position) []byte {
	return appendNumber(appendName([]byte{'l'}, log), int64(p))
}

// end, used as a score or position, is encoded as all ones and so sorts after all real ones.
const end = -1

// row is a record together with its expiry and its places, which are needed to delete it.
type row struct {
	store.Record
	expiry int64 // zero is never
	places []store.Place
}

// live returns the record, or zero once it has expired.
func (r row) live(now int64) store.Record {
	if r.expiry != 0 && r.expiry <= now {
		return store.Record{}
	}
	return r.Record
}

func (r row) encode() []byte {
	b := make([]byte, 0, 128+len(r.Value))
	b = appendNumber(b, int64(r.Token))
	b = appendNumber(b, r.Time.UnixMicro())
	b = appendNumber(b, r.expiry)
	b = binary.AppendUvarint(b, uint64(len(r.places)))
	for _, p := range r.places {
		b = appendNumber(appendName(b, p.Index), p.Score)
	}
	return append(b, r.Value...)
}

// getRow returns a key's row, expired or not, or zero.
func getRow(from pebble.Reader, key string) (row, error) {
	b, err := get(from, recordKey(key))
	if err != nil || b == nil {
		return row{}, err
	}
	return decodeRow(b)
}

func decodeRow(b []byte) (row, error) {
	if len(b) < 24 {
		return row{}, errDamaged
	}
	r := row{expiry: number(b[16:])}
	r.Token, r.Time = store.Token(number(b)), time.UnixMicro(number(b[8:]))
	count, n := binary.Uvarint(b[24:])
	if n <= 0 {
		return row{}, errDamaged
	}
	b = b[24+n:]
	for range count {
		size, n := binary.Uvarint(b)
		if n <= 0 || len(b)-n < 8 || size > uint64(len(b)-n-8) {
			return row{}, errDamaged
		}
		b = b[n:]
		r.places = append(r.places, store.Place{Index: string(b[:size]), Score: number(b[size:])})
		b = b[size+8:]
	}
	r.Value = b
	return r, nil
}
