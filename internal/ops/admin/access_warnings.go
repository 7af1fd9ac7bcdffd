package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/toolgw/toolgw/authz"
	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
)

const (
	// searchTime is how long a revoke looks for a call by the name that it has revoked. The
	// revocation is in force by then.
	searchTime = time.Second
	// There are searchBurst searches at once, and then one each searchEvery. Otherwise a script that
	// revokes thousands of tokens would keep the gateway busy with searches.
	searchBurst = 20
	searchEvery = 10 * time.Second
)

func newSearches() *rate.Limiter { return rate.NewLimiter(rate.Every(searchEvery), searchBurst) }

// neverCalled returns a warning if no call by a revoked name is on record. The name is then probably
// misspelled, and the operator would believe that the real one had been stopped. It searches the audit
// log, newest first, so that calls need to keep no list of names.
func (h accessHandler) neverCalled(ctx context.Context, r Revocation) string {
	madeBy, seen := h.madeBy(r.Revocation), parties{}
	if madeBy == nil {
		return ""
	}
	q := audit.Query{Counts: true, Limit: 1, Where: func(c *audit.Call) bool {
		seen.add(c)
		return madeBy(c)
	}}
	if !h.searches.Allow() {
		return fmt.Sprintf("%s is revoked. Its spelling was not checked, because many names have just been revoked.", r.ID)
	}
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	for {
		list, err := h.recorder.audit.List(ctx, q)
		switch {
		case len(list.Records) > 0:
			return ""
		case err == nil && list.Next == "" && list.Incomplete == "":
			return fmt.Sprintf("%s has never called: the audit log has no call of it. It is revoked all the same, but check the spelling.%s",
				r.ID, seen.suggest(r.Revocation))
		case err != nil || ctx.Err() != nil || list.Next == "":
			return fmt.Sprintf("%s may never have called: it is not among the latest calls. It is revoked all the same, but check the spelling.%s",
				r.ID, seen.suggest(r.Revocation))
		}
		q.Cursor = list.Next
	}
}

// madeBy returns the test for the records of calls that a revocation would cover. It returns nil
// for all, and for a name that the config has.
func (h accessHandler) madeBy(r authz.Revocation) func(*audit.Call) bool {
	switch r.Kind {
	case "agent":
		return func(c *audit.Call) bool { return c.Agent == r.Name || slices.Contains(c.Act, r.Name) }
	case "user":
		return func(c *audit.Call) bool {
			return c.User == r.Name || c.Agent == r.Name && c.Act == nil && c.TokenID != ""
		}
	case "run":
		recorded := h.recorder.redactor.Short(r.Name)
		return func(c *audit.Call) bool { return c.Run == recorded }
	case "token":
		return func(c *audit.Call) bool { return c.TokenID == r.Name }
	case "upstream":
		if call.IsOtherHost(r.Name) {
			return func(c *audit.Call) bool { return c.Upstream == r.Name }
		}
	case "tool":
		if call.IsOtherHost(r.Name) {
			return func(c *audit.Call) bool { return c.Upstream+"."+c.Tool == r.Name }
		}
		upstream, tool, _ := strings.Cut(r.Name, ".")
		if u := h.config.Upstream(upstream); u.MCP != nil && u.Listed(tool) == nil && !u.Merged() {
			return func(c *audit.Call) bool { return c.Upstream == upstream && c.Tool == tool }
		}
	}
	return nil
}

// stillRevoked returns a warning if a restore leaves in force what the operator may think it has ended.
// inForce is the list from before the restore. All are as operators may see them, since the warning names them.
func stillRevoked(inForce []Revocation, restored Revocation) string {
	var others []string
	for _, r := range inForce {
		if !r.sameAs(restored) {
			others = append(others, r.ID)
		}
	}
	switch {
	case slices.Contains(others, "all"):
		return "The kill switch is still on, so every call is still refused."
	case restored.Kind != "all" || len(others) == 0:
		return restOfHalt(inForce, restored)
	case len(others) > maxSuggested:
		return fmt.Sprintf("Still revoked: %s and %d more.", strings.Join(others[:maxSuggested], ", "), len(others)-maxSuggested)
	}
	return "Still revoked: " + strings.Join(others, ", ") + "."
}

// restOfHalt returns a warning if a restored revocation came from a halt that revoked something else too.
func restOfHalt(inForce []Revocation, restored Revocation) string {
	i := slices.IndexFunc(inForce, restored.sameAs)
	if i < 0 || !strings.HasPrefix(inForce[i].Operator, "rule ") {
		return ""
	}
	for j, r := range inForce {
		if j != i && r.Operator == inForce[i].Operator && r.Reason == inForce[i].Reason {
			return fmt.Sprintf("%s was revoked by the same halt, and still is. Restore it too if the agent is to go on.", r.ID)
		}
	}
	return ""
}

// sameAs does not go by the ID, which two runs share if their ids look the same once they are redacted.
func (r Revocation) sameAs(other Revocation) bool {
	return r.Kind == other.Kind && r.Name == other.Name
}
