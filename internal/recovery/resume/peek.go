package resume

import (
	"context"

	"github.com/toolgw/toolgw/internal/store"
)

// Peek returns the entry whose answer a call would be given, or nil. It changes nothing, so it neither uses up a
// position nor fences an earlier launch. It asks no action either, and Find may yet pass the entry over.
func (ls *Launches) Peek(ctx context.Context, caller Caller, r Request) (*Entry, error) {
	s, id := ls.names(caller)
	h, _, err := ls.readHead(ctx, s)
	if err != nil || h.Number == 0 || h.Expired {
		return nil, err
	}
	if h.Launch != id {
		if fence, err := store.GetOne(ctx, ls.store, s.key("fenced", id)); err != nil || fence.Exists() {
			return nil, err
		}
		h = h.followedBy(id)
	}
	if h.Number == 1 {
		return nil, nil
	}
	look := search{Launch: &Launch{Launches: ls, scope: s, head: h}, request: r, peeks: true}
	err = look.run(ctx)
	return look.found.Entry, err
}
