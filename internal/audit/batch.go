package audit

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"

	"github.com/toolgw/toolgw/internal/audit/terms"
	"github.com/toolgw/toolgw/internal/store"
)

// Before it is sealed, a batch consists of:
//
//	batchFormat
//	how many of its records had values cut from them
//	for each of those: its line's place, counted from the end; the number of digests; the digests
//	the lines, as one zstd frame that uses the dictionary
//
// The numbers are unsigned varints. In format 1 a batch is only its lines, so it begins with "{".
//
// A compressed batch's size depends on its content. Someone who can both send calls and watch the store
// could therefore test guesses of the text in other records of the same batch, as in the attack CRIME. Records
// are redacted first, so that gives away no secret that redaction knows, and each guess is itself on record.
// Batches share nothing but the fixed dictionary, so a record cannot be probed once it is stored.
const batchFormat = 2

const (
	// compressorWindow is how far back the compressor looks. It sets how much memory that takes.
	compressorWindow = 128 << 10
	// maxLines bounds what a batch decompresses to. The largest batch is one record.
	maxLines = 2 * maxRecord
)

// dictionary has the texts that most records share, which a batch of one record would otherwise hold in full.
// It is part of batchFormat, and must never change.
const dictionary = `{"id":"op_06","type":"operator","operator":"","command":"resolve","target":"run ","reason":"","resolves":"call_06` +
	`","type":"intent","type":"count","count":,"since":"20","side":"verify","about":"call_06","approval_id":"","delivery_id":"call_06` +
	`","follows":"call_06","launch":"","resumed":"call_06","agent_reason":"","kind":"model","input_tokens":,"output_tokens":` +
	`,"observed":true,"would":"","guess":"by retry, because it ","decision":"replayed","outcome":"not_run","outcome":"unknown"` +
	`,"outcome":"failed","attempts":0,"detail":"This call was not sent, because ","error":"","query":{"[redacted]",` +
	`"method":"tools/call","mcp-protocol-version":"2025-","accept":"application/json, text/event-stream",` +
	`"result":{"content":[{"type":"text","text":"{\"id\":\""}],"structuredContent":{"isError":false,"messages":[{"role":"user",` +
	`"effect":"write","method":"POST","path":"/","headers":{"accept":"*/*","accept-encoding":"gzip, deflate","accept-encoding":"identity",` +
	`"content-length":"","content-type":"application/json","idempotency-key":"","user-agent":"python-requests/"},"idempotency_key":"` +
	`","args":{"name":"","amount":,"currency":"","customer":"","order":"","description":"","created_at":"20","status":"",` +
	`"attempts":1,"action":"call_06","action_key":"","status":201,"result":{"ok":true}` + "\n" +
	`{"id":"call_06","type":"call","time":"20Z","call_id":"call_06","issuer":"https://","agent":"","user":"","run":"","act":[],` +
	`"token_id":"","model":"","upstream":"","tool":"","effect":"read","method":"GET","path":"/","args":null,"decision":"sent",` +
	`"rule":"","policy_version":"","outcome":"done","attempts":1,"status":200,"result":{"id":"","object":"` +
	`"},"duration_ms":0.,"store_time":17,"v":1,"chain":"","seq":1,"prev":"","sig":"=="}` + "\n"

// newCompressor returns what pack needs. The seal already detects damage, so the frames have no checksum.
func newCompressor() *zstd.Encoder {
	compressor, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderDictRaw(0, []byte(dictionary)),
		zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(compressorWindow), zstd.WithLowerEncoderMem(true), zstd.WithEncoderCRC(false))
	if err != nil {
		panic(err) // the options are constant
	}
	return compressor
}

// newDecompressor returns what unpack needs. It is safe for concurrent use.
func newDecompressor() *zstd.Decoder {
	decompressor, err := zstd.NewReader(nil, zstd.WithDecoderDictRaw(0, []byte(dictionary)), zstd.WithDecoderMaxMemory(maxLines))
	if err != nil {
		panic(err) // the options are constant
	}
	return decompressor
}

var errBatchFormat = errors.New("the batch is damaged, or was written by a newer toolgw")

// contents is what a batch holds.
type contents struct {
	// lines each end in a newline.
	lines []byte
	// cut has the digests of the values that were cut from records, by their lines' places, counted from the end.
	cut map[int][]terms.Digest
	// old is set for a batch of format 1. Each call in it has a pointer.
	old bool
}

// pack returns a batch as it is sealed.
func (c contents) pack(compressor *zstd.Encoder) []byte {
	packed := binary.AppendUvarint(append(make([]byte, 0, 512+len(c.lines)/8), batchFormat), uint64(len(c.cut)))
	for place, digests := range c.cut {
		packed = binary.AppendUvarint(binary.AppendUvarint(packed, uint64(place)), uint64(len(digests)))
		for _, d := range digests {
			packed = append(packed, d[:]...)
		}
	}
	return compressor.EncodeAll(c.lines, packed)
}

// unpack reverses pack.
func unpack(packed []byte, decompressor *zstd.Decoder) (contents, error) {
	if len(packed) > 0 && packed[0] == '{' {
		return contents{lines: packed, old: true}, nil
	}
	if len(packed) == 0 || packed[0] != batchFormat {
		return contents{}, errBatchFormat
	}
	cut, frame, ok := unpackCut(packed[1:])
	if !ok {
		return contents{}, errBatchFormat
	}
	lines, err := decompressor.DecodeAll(frame, nil)
	if err != nil {
		return contents{}, fmt.Errorf("decompressing the batch: %w", err)
	}
	return contents{lines: lines, cut: cut}, nil
}

// unpackCut reads the digests at the start of a batch, and returns what follows them.
func unpackCut(packed []byte) (cut map[int][]terms.Digest, rest []byte, ok bool) {
	rest, ok = packed, true
	number := func(limit int) int {
		n, size := binary.Uvarint(rest)
		if size <= 0 || n > uint64(limit) {
			ok = false
			return 0
		}
		rest = rest[size:]
		return int(n)
	}
	for range number(maxBatchItems) {
		place, count := number(maxBatchItems), number(terms.MaxCut+1)
		if !ok || len(rest) < count*terms.DigestSize {
			return nil, nil, false
		}
		if cut == nil {
			cut = map[int][]terms.Digest{}
		}
		cut[place] = make([]terms.Digest, count)
		for i := range count {
			cut[place][i], rest = terms.Digest(rest), rest[terms.DigestSize:]
		}
	}
	return cut, rest, ok
}

// contents decrypts and decompresses an entry.
func (cs chains) contents(chain string, e store.Entry) (contents, error) {
	packed, err := cs.keys.Unseal(entryPlace(chain, e.Position), e.Data)
	if err != nil {
		return contents{}, err
	}
	return unpack(packed, cs.decompressor)
}

// open returns the lines of an entry, each ending in a newline.
func (cs chains) open(chain string, e store.Entry) ([]byte, error) {
	c, err := cs.contents(chain, e)
	return c.lines, err
}
