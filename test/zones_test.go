package test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestARuleMayNameATimeZone(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: `rules: [{name: night, when: 'timestamp(args.at).getHours("Asia/Tokyo") < 6', then: deny}]`})
	g.Call(http.MethodPost, "/calls", `{"at":"2026-01-05T18:00:00Z"}`).WantProblem(http.StatusForbidden, "denied")
	g.Call(http.MethodPost, "/calls", `{"at":"2026-01-05T03:00:00Z"}`).WantFresh(http.StatusCreated)
	tool.WantEffects(1)

	// This machine may have files for the zones. The container image has none.
	embedded := slices.ContainsFunc(layoutList(t, "-deps", "./cmd/toolgw"), func(p layoutPackage) bool { return p.ImportPath == "time/tzdata" })
	rig.Equal(t, "the binary has the zones itself", embedded, true)
}
