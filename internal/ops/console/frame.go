package console

import (
	"context"
	"crypto/rand"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
)

const (
	// maxCounted is the highest count that the menu shows. More than that is shown as "100+".
	maxCounted = 100
	// errorFrameTime is how long an error page waits for its frame, since the error may be the store's.
	errorFrameTime = 2 * time.Second
)

// frame is what surrounds a page. The script refreshes its menu and its banner on every page.
type frame struct {
	Title string
	// Section is the entry of the menu that the page is under.
	Section string
	// Live pages have parts of their own that the script refreshes.
	Live bool

	// Later is set on every page of a list but the first.
	Later bool
	// Time is when the page was made.
	Time time.Time

	Operator string
	// Approve and Operate are the operator's permissions.
	Approve, Operate bool
	// CSRF and FormID go into every form. FormID is the value of formField.
	CSRF, FormID string

	Notice                   notice
	Pending, Queued, Unknown tally
	// Revoked has the revocations in force, the latest first.
	Revoked []admin.Revocation
	// RevokedUnread is set if the revocations could not be read.
	RevokedUnread bool
	// HistoryAway is set while PostgreSQL does not answer.
	HistoryAway bool
}

// Stopped reports whether the kill switch is on.
func (f frame) Stopped() bool {
	return slices.ContainsFunc(f.Revoked, func(r admin.Revocation) bool { return r.Kind == "all" })
}

// tally is a count in the menu. More is set if counting stopped at maxCounted.
type tally struct {
	N    int
	More bool
}

func (t tally) String() string {
	if t.More {
		return strconv.Itoa(t.N) + "+"
	}
	return strconv.Itoa(t.N)
}

func count[T any](ctx context.Context, client *admin.Client, path string) (tally, error) {
	page, err := admin.Get[admin.Page[T]](ctx, client, path+"&limit="+strconv.Itoa(maxCounted))
	return tally{len(page.Items), page.Next != ""}, err
}

// completeFrame adds the operator, and what needs their attention: a notice, revocations, pending
// approvals, queued calls and unknown actions. It fails for an operator who lacks the permission to view.
func (v *visit) completeFrame(f frame) (frame, error) {
	f, err := v.readFrame(v.ctx(), f)
	if err == nil {
		f.Notice = v.takeNotice()
	}
	return f, err
}

// partialFrame is completeFrame for a page that must be shown whatever fails, such as that of an error.
// It adds as much as it can read, and no notice.
func (v *visit) partialFrame(f frame) frame {
	if v.client == nil {
		return f
	}
	ctx, cancel := context.WithTimeout(v.ctx(), errorFrameTime)
	defer cancel()
	f, _ = v.readFrame(ctx, f) // the frame says so if it lacks the revocations
	return f
}

func (v *visit) readFrame(ctx context.Context, f frame) (frame, error) {
	f.Time, f.Operator, f.CSRF, f.FormID = time.Now(), v.operator.Name, v.csrf(), rand.Text()
	f.Later = v.r.Form.Get("cursor") != ""
	f.Approve, f.Operate = v.operator.May(config.Approve), v.operator.May(config.Operate)
	revoked, err := admin.Get[admin.Page[admin.Revocation]](ctx, v.client, "/v1/revocations")
	if err != nil {
		f.RevokedUnread = true
		return f, err
	}
	f.Revoked = revoked.Items
	slices.Reverse(f.Revoked)
	f.Pending, err = count[approval.Request](ctx, v.client, "/v1/approvals?state=pending")
	if err != nil {
		return f, err
	}
	f.Queued, err = count[admin.Delivery](ctx, v.client, "/v1/deliveries?")
	if err != nil {
		return f, err
	}
	f.Unknown, err = count[audit.Record](ctx, v.client, "/v1/calls?outcome=unknown")
	if err != nil {
		return f, err
	}
	// An error is ignored, since no fault of PostgreSQL may keep an operator from the kill switch.
	status, _ := admin.Get[admin.StoreStatus](ctx, v.client, "/v1/store")
	f.HistoryAway = status.HistoryAway
	return f, nil
}

// showFrame answers with a frame and nothing in it. The script asks for that on a page that is not live.
func showFrame(v *visit) error {
	f, err := v.completeFrame(frame{Section: v.r.Form.Get("section")})
	if err != nil {
		return err
	}
	render(v, http.StatusOK, "top", f, struct{}{})
	return nil
}
