package test

import (
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestLostResponseIsReplayed(t *testing.T) {
	rig.OnBothStores(t, func(t *testing.T, store rig.Store) {
		held, release := rig.Held(t)
		tool := rig.NewTool(t, held)
		g := rig.Start(t, rig.Config{Store: store, URL: tool.URL})

		first, hangUp := g.Begin("POST", "/refunds", refund, key)
		tool.AwaitRequests(1)
		hangUp()
		rig.Receive(t, "the agent to give up", first)
		release()

		g.Call("POST", "/refunds", refund, key).WantReplayOf(rig.Reply{Status: 201, Body: `{"id":"obj_1"}`})
		tool.WantEffects(1)
	})
}
