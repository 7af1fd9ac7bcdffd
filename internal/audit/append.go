package audit

import (
	"math"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/store/jsonout"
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
	o := jsonout.Object{Bytes: dst}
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
	if c.Query != nil {
		o.Value(`,"query":`, c.Query)
	}
	if c.Headers != nil {
		o.Value(`,"headers":`, c.Headers)
	}
	o.Value(`,"args":`, c.Args)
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
	o.TextIfAny(`,"approval_id":`, c.Approval)
	o.TextIfAny(`,"side":`, string(c.Side))
	o.TextIfAny(`,"about":`, c.About)
	o.NumberIfAny(`,"status":`, int64(c.Status))
	o.Value(`,"result":`, c.Result)
	o.TextIfAny(`,"detail":`, c.Detail)
	o.TextIfAny(`,"error":`, c.Error)
	return append(strconv.AppendFloat(append(o.Bytes, `,"duration_ms":`...), c.DurationMS, 'f', -1, 64), '}'), !o.Spoilt
}
