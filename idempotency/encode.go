package idempotency

import (
	"bytes"
	"encoding/binary"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/store/jsonout"
)

// encode returns the record as it is stored, before it is sealed. Intent and Attached
// are JSON that the gateway has encoded itself, so they are copied in without a check.
func (r *record) encode() []byte {
	// The format and the length go in front of the JSON, once the length is known.
	const front, usualSize = 1 + binary.MaxVarintLen64, 512
	o := jsonout.Object{Bytes: make([]byte, front, usualSize+len(r.Intent)+len(r.Attached)+len(r.body))}
	o.Bytes = r.appendFields(o.Bytes)
	o.RawIfAny(`,"intent":`, r.Intent)
	o.RawIfAny(`,"attached":`, r.Attached)
	out := append(o.Bytes, '}')
	head := binary.AppendUvarint([]byte{recordFormat}, uint64(len(out)-front))
	if r.isAlias() {
		head[0] = aliasFormat
	} else if r.State == queued {
		head[0] = queuedFormat
	}
	out = out[front-len(head):]
	copy(out, head)
	return append(out, r.body...)
}

// appendFields appends the record's JSON object without Intent, Attached and the closing brace.
func (r *record) appendFields(dst []byte) []byte {
	if jsonout.UseLibrary.Load() {
		rest, buf := *r, bytes.NewBuffer(dst)
		rest.Intent, rest.Attached = nil, nil
		_ = json.MarshalWrite(buf, &rest, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true)) // no field can fail
		return bytes.TrimSuffix(buf.Bytes(), []byte("}"))
	}
	o := jsonout.Object{Bytes: dst}
	o.Text(`{"id":`, r.ID)
	o.Text(`,"state":`, string(r.State))
	o.Text(`,"basis":`, string(r.Basis))
	o.Number(`,"began":`, r.Began)
	o.Number(`,"window":`, r.Window)
	o.TextIfAny(`,"content":`, r.Content)
	o.TextIfAny(`,"caller":`, r.Caller)
	jsonout.Map(&o, `,"headers":`, r.Headers, (*jsonout.Object).Text)
	appendList(&o, `,"others":`, r.Others)
	jsonout.Map(&o, `,"split":`, r.Split, (*jsonout.Object).Text)
	o.TextIfAny(`,"request":`, r.Request)
	o.TextIfAny(`,"session":`, r.Session)
	appendList(&o, `,"aliases":`, r.Aliases)
	appendList(&o, `,"likely_aliases":`, r.LikelyAliases)
	o.TextIfAny(`,"target":`, r.Target)
	o.Flag(`,"likely":`, r.Likely)
	o.TextIfAny(`,"sent_by":`, r.SentBy)
	o.TextIfAny(`,"delivery":`, r.Delivery)
	o.NumberIfAny(`,"queued_until":`, r.QueuedUntil)
	o.NumberIfAny(`,"keep_for":`, r.KeepFor)
	o.Flag(`,"shown_once":`, r.ShownOnce)
	o.TextIfAny(`,"sender":`, r.Sender)
	o.TextIfAny(`,"call":`, r.Call)
	o.NumberIfAny(`,"send_by":`, r.SendBy)
	o.Flag(`,"doubt":`, r.Doubt)
	o.Flag(`,"was_unknown":`, r.WasUnknown)
	o.Flag(`,"reserved":`, r.Reserved)
	o.Flag(`,"accepted":`, r.Accepted)
	o.Flag(`,"observed":`, r.Observed)
	o.TextIfAny(`,"keyed_at":`, r.KeyedAt)
	o.TextIfAny(`,"key_seed":`, r.KeySeed)
	o.Flag(`,"diverted":`, r.Diverted)
	o.Flag(`,"harmless":`, r.Harmless)
	o.Flag(`,"answered":`, r.Answered)
	o.TextIfAny(`,"sets":`, r.Sets)
	o.NumberIfAny(`,"mark_ttl":`, r.MarkTTL)
	o.NumberIfAny(`,"status":`, int64(r.Status))
	jsonout.Map(&o, `,"header":`, r.Header, (*jsonout.Object).List)
	o.Flag(`,"recovered":`, r.Recovered)
	o.Flag(`,"unseen":`, r.Unseen)
	appendList(&o, `,"ended_by":`, r.EndedBy)
	o.NumberIfAny(`,"delivered":`, r.Delivered)
	o.NumberIfAny(`,"kept_until":`, r.KeptUntil)
	o.NumberIfAny(`,"ended":`, r.Ended)
	return o.Bytes
}

func appendList(o *jsonout.Object, name string, list []string) {
	if len(list) > 0 {
		o.List(name, list)
	}
}
