package test

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/pipeline/approval"
	"github.com/toolgw/toolgw/test/rig"
)

// BenchmarkListApprovals reads a page of 10,000 pending requests through the admin API.
func BenchmarkListApprovals(b *testing.B) {
	const agents, each = 100, 100
	for name, store := range map[string]rig.Store{"embedded": {}, "redis": rig.Redis(b)} {
		g := rig.Start(b, rig.Config{Store: store, URL: rig.NewTool(b, nil).URL, Upstream: approvalTools})
		for n := range each {
			for _, reply := range rig.Together(agents, func(i int) rig.Reply {
				return g.Call(http.MethodPost, fmt.Sprintf("/pay/%d", n), toApprove, rig.As(fmt.Sprint("agent-", i)))
			}) {
				askedFor(reply)
			}
		}
		client := g.Admin()
		for _, limit := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/limit=%d", name, limit), func(b *testing.B) {
				for b.Loop() {
					page, err := admin.Get[admin.Page[approval.Request]](b.Context(), client, fmt.Sprint("/v1/approvals?limit=", limit))
					if err != nil || len(page.Items) != limit {
						b.Fatalf("got %d requests and the error %v", len(page.Items), err)
					}
				}
			})
		}
	}
}
