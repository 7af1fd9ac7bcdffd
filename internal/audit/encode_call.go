package audit

import (
	"math"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store/jsonout"
)

// usualSize is room for the names and the short fields of a call's record.
const usualSize = 680

// ordinaryCall reports whether encodeCall can write a record. The JSON library has its
// own way with other time zones, years outside 0 to 9999, and numbers that need an exponent.
func ordinaryCall(r *Record) bool {
	if r.Call == nil || r.Operation != nil || r.Count != 0 || !r.Since.IsZero() {
		return false
	}
	year, duration := r.Time.Year(), math.Abs(r.DurationMS)
	return r.Time.Location() == time.UTC && 0 <= year && year <= 9999 && (duration == 0 || 1e-6 <= duration && duration < 1e21)
}

// encodeCall returns what json.Marshal would for an ordinary call, in a fraction of the
// time. It copies the query, the headers, the args and the result without checking them.
func encodeCall(r *Record) []byte {
	c := r.Call
	o := jsonout.Object{Bytes: make([]byte, 0, usualSize+len(c.Path)+len(c.Query)+len(c.Headers)+len(c.Args)+len(c.Result))}
	o.Text(`{"id":`, r.ID)
	o.Text(`,"type":`, string(r.Type))
	o.Bytes = append(r.Time.AppendFormat(append(o.Bytes, `,"time":"`...), time.RFC3339Nano), '"')
	o.Text(`,"call_id":`, c.CallID)
	o.TextIfAny(`,"issuer":`, c.Issuer)
	o.Text(`,"agent":`, c.Agent)
	o.Text(`,"user":`, c.User)
	o.Text(`,"run":`, c.Run)
	o.List(`,"act":`, c.Act)
	o.TextIfAny(`,"token_id":`, c.TokenID)
	o.Text(`,"model":`, c.Model)
	o.Text(`,"upstream":`, c.Upstream)
	o.Text(`,"tool":`, c.Tool)
	o.TextIfAny(`,"effect":`, string(c.Effect))
	o.Text(`,"method":`, c.Method)
	o.Text(`,"path":`, c.Path)
	o.RawIfAny(`,"query":`, c.Query)
	o.RawIfAny(`,"headers":`, c.Headers)
	o.RawOrNull(`,"args":`, c.Args)
	o.TextIfAny(`,"idempotency_key":`, c.Key)
	o.TextIfAny(`,"agent_reason":`, c.AgentReason)
	o.TextIfAny(`,"kind":`, string(c.Kind))
	o.NumberIfAny(`,"input_tokens":`, c.InputTokens)
	o.NumberIfAny(`,"output_tokens":`, c.OutputTokens)
	o.Text(`,"decision":`, c.Decision)
	o.Text(`,"rule":`, c.Rule)
	o.Text(`,"policy_version":`, c.PolicyVersion)
	o.Text(`,"outcome":`, string(c.Outcome))
	o.Number(`,"attempts":`, int64(c.Attempts))
	o.Flag(`,"observed":`, c.Observed)
	o.TextIfAny(`,"would":`, c.Would)
	o.TextIfAny(`,"fallback":`, c.Fallback)
	o.TextIfAny(`,"guess":`, c.Guess)
	o.Flag(`,"doubtful":`, c.Doubtful)
	o.TextIfAny(`,"when":`, c.When)
	o.TextIfAny(`,"action":`, c.Action)
	o.TextIfAny(`,"action_key":`, c.ActionKey)
	o.TextIfAny(`,"follows":`, c.Follows)
	o.Flag(`,"recovered":`, c.Recovered)
	o.TextIfAny(`,"approval_id":`, c.Approval)
	o.TextIfAny(`,"launch":`, c.Launch)
	o.TextIfAny(`,"resumed":`, c.Resumed)
	o.TextIfAny(`,"live":`, c.Live)
	o.TextIfAny(`,"delivery_id":`, c.Delivery)
	o.TextIfAny(`,"side":`, string(c.Side))
	o.TextIfAny(`,"about":`, c.About)
	o.NumberIfAny(`,"status":`, int64(c.Status))
	o.RawOrNull(`,"result":`, c.Result)
	o.TextIfAny(`,"detail":`, c.Detail)
	o.TextIfAny(`,"error":`, c.Error)
	o.Bytes = strconv.AppendFloat(append(o.Bytes, `,"duration_ms":`...), c.DurationMS, 'f', -1, 64)
	o.NumberIfAny(`,"store_time":`, c.StoreTime)
	return append(o.Bytes, '}')
}
