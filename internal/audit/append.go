package audit

import (
	"math"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// appendCall appends what json.Marshal makes of a call's record, at a fraction of the
// cost, since every call has one. It gives up on anything out of the ordinary. A test
// holds the two to the same bytes.
func appendCall(dst []byte, r *Record) ([]byte, bool) {
	c := r.Call
	if c == nil || r.Operation != nil || r.Time.Location() != time.UTC || r.Time.Year() < 0 || r.Time.Year() > 9999 ||
		c.DurationMS != 0 && !(math.Abs(c.DurationMS) >= 1e-6 && math.Abs(c.DurationMS) < 1e21) {
		return dst, false
	}
	o := object{bytes: dst, ok: true}
	o.text(`{"id":`, r.ID)
	o.text(`,"type":`, string(r.Type))
	o.bytes = append(r.Time.AppendFormat(append(o.bytes, `,"time":"`...), time.RFC3339Nano), '"')
	o.text(`,"call_id":`, c.CallID)
	o.optional(`,"issuer":`, c.Issuer)
	o.text(`,"agent":`, c.Agent)
	o.text(`,"user":`, c.User)
	o.text(`,"run":`, c.Run)
	o.list(`,"act":`, c.Act)
	o.optional(`,"token_id":`, c.TokenID)
	o.text(`,"model":`, c.Model)
	o.text(`,"upstream":`, c.Upstream)
	o.text(`,"tool":`, c.Tool)
	o.optional(`,"effect":`, string(c.Effect))
	o.text(`,"method":`, c.Method)
	o.text(`,"path":`, c.Path)
	if c.Query != nil {
		o.value(`,"query":`, c.Query)
	}
	if c.Headers != nil {
		o.value(`,"headers":`, c.Headers)
	}
	o.value(`,"args":`, c.Args)
	o.text(`,"decision":`, c.Decision)
	o.text(`,"rule":`, c.Rule)
	o.text(`,"policy_version":`, c.PolicyVersion)
	o.text(`,"outcome":`, string(c.Outcome))
	o.number(`,"attempts":`, c.Attempts)
	if c.Observed {
		o.bytes = append(o.bytes, `,"observed":true`...)
	}
	o.optional(`,"would":`, c.Would)
	o.optional(`,"fallback":`, c.Fallback)
	o.optional(`,"action":`, c.Action)
	o.optional(`,"action_key":`, c.ActionKey)
	o.optional(`,"approval_id":`, c.Approval)
	o.optional(`,"side":`, string(c.Side))
	o.optional(`,"about":`, c.About)
	if c.Status != 0 {
		o.number(`,"status":`, c.Status)
	}
	o.value(`,"result":`, c.Result)
	o.optional(`,"detail":`, c.Detail)
	o.optional(`,"error":`, c.Error)
	return append(strconv.AppendFloat(append(o.bytes, `,"duration_ms":`...), c.DurationMS, 'f', -1, 64), '}'), o.ok
}

// object is a JSON object that is being written. Each name comes with its punctuation.
type object struct {
	bytes []byte
	ok    bool
}

func (o *object) text(name, value string) {
	o.bytes, _ = jsontext.AppendQuote(append(o.bytes, name...), value) // what is not UTF-8 becomes U+FFFD
}

func (o *object) optional(name, value string) {
	if value != "" {
		o.text(name, value)
	}
}

func (o *object) number(name string, value int) {
	o.bytes = strconv.AppendInt(append(o.bytes, name...), int64(value), 10)
}

func (o *object) list(name string, values []string) {
	o.bytes = append(append(o.bytes, name...), '[')
	separator := ""
	for _, value := range values {
		o.text(separator, value)
		separator = ","
	}
	o.bytes = append(o.bytes, ']')
}

func (o *object) value(name string, value jsontext.Value) {
	if value == nil {
		value = jsontext.Value("null")
	}
	o.ok = o.ok && plain(value)
	o.bytes = append(append(o.bytes, name...), value...)
}
