package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// The layout is a stored format. S is the shard of a record's key or a log's
// name; as a hash tag it keeps a record and its places in one Cluster slot.
//
//	toolgw:{S}:r:KEY    string: a record
//	toolgw:{S}:i:INDEX  sorted set: keys by score
//	toolgw:{S}:x:INDEX  sorted set: the same keys by expiry in milliseconds
//	toolgw:{S}:l:LOG    stream: entries with the id POSITION-0
//	toolgw:{0}:time     string: the last reading of the store's clock; see clock.lua
//	toolgw:clock        string: the latest time given out, in microseconds
//	toolgw:state        string: the version, and the times of the latest loss and accepted loss
//	toolgw:marks        sorted set: gateways by their marks; witness.go explains these two
//
// A sharded store has the last three for each shard, as toolgw:{S}:clock and so on.
//
// A record is the format (1 byte), token (8), time in microseconds (8), the
// length of the next part (4), the indexes that hold it, each a length (4) and
// a name, and then the value. Numbers are big-endian.
const (
	format     = 1
	headerSize = 21
	shards     = 64
	// A part of the store is what one script can reach: a shard, or else the whole store.
	whole    = shards
	clockKey = "toolgw:clock"
	timeKey  = "toolgw:{0}:time"
)

var errDamaged = errors.New("a stored record is damaged")

var prefixes = func() (p [whole + 1]string) {
	p[whole] = "toolgw:"
	for shard := range shards {
		p[shard] = "toolgw:{" + strconv.Itoa(shard) + "}:"
	}
	return p
}()

func shardOf(name string) int { return int(crc32.ChecksumIEEE([]byte(name)) % shards) }

// parts lists all the parts of the store.
func (s *servers) parts() []int {
	if !s.sharded {
		return []int{whole}
	}
	parts := make([]int, shards)
	for shard := range parts {
		parts[shard] = shard
	}
	return parts
}

func prefixOf(name string) string { return prefixes[shardOf(name)] }

func recordKey(key string) string { return recordKeyIn(shardOf(key), key) }

func recordKeyIn(shard int, key string) string { return prefixes[shard] + "r:" + key }

func logKey(log string) string { return prefixOf(log) + "l:" + log }

func entryID(p store.Position) string { return strconv.FormatInt(int64(p), 10) + "-0" }

// row is a record with the indexes that hold it.
type row struct {
	store.Record
	indexes []byte
}

// decodeRow decodes a stored record. The empty string means that the record is absent.
func decodeRow(stored string) (row, error) {
	if stored == "" {
		return row{}, nil
	}
	b := []byte(stored)
	if b[0] != format {
		return row{}, fmt.Errorf("a record has format %d and this toolgw reads %d: upgrade toolgw", b[0], format)
	}
	if len(b) < headerSize {
		return row{}, errDamaged
	}
	indexes, value, ok := cutSized(b[headerSize-4:])
	if !ok {
		return row{}, errDamaged
	}
	return row{indexes: indexes, Record: store.Record{
		Token: store.Token(binary.BigEndian.Uint64(b[1:])),
		Time:  time.UnixMicro(int64(binary.BigEndian.Uint64(b[9:]))),
		Value: value,
	}}, nil
}

func (r row) in(index string) bool {
	for name, rest, ok := cutSized(r.indexes); ok; name, rest, ok = cutSized(rest) {
		if string(name) == index {
			return true
		}
	}
	return false
}

// cutSized reads a 4-byte length from b, and splits off that many bytes.
func cutSized(b []byte) (part, rest []byte, ok bool) {
	if len(b) < 4 || uint64(binary.BigEndian.Uint32(b)) > uint64(len(b)-4) {
		return nil, nil, false
	}
	end := 4 + int(binary.BigEndian.Uint32(b))
	return b[4:end], b[end:], true
}
