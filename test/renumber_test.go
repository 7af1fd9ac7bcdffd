package test

import (
	"fmt"
	"testing"

	"github.com/toolgw/toolgw/test/rig"
)

func TestAJSONRPCReplayHasTheRetrysID(t *testing.T) {
	t.Parallel()
	const request = `{"jsonrpc":"2.0","id":%s,"method":"pay","params":[500]}`
	tool := rig.NewTool(t, rig.JSON(200, `{"jsonrpc":"2.0","id":1,"result":{"n":9007199254740993}}`))
	g := rig.Start(t, rig.Config{URL: tool.URL, Upstream: "dedupe: {keys: ignore}"})
	g.Call("POST", "/rpc", fmt.Sprintf(request, "1")).WantFresh(200)
	replay := g.Call("POST", "/rpc", fmt.Sprintf(request, `"second"`))
	rig.Equal(t, "the replay", replay.Body, `{"id":"second","result":{"n":9007199254740993},"jsonrpc":"2.0"}`)

	tool.Answer(rig.JSON(200, `[{"jsonrpc":"2.0","id":1,"result":"paid"}]`))
	batch := g.Call("POST", "/rpc", fmt.Sprintf("["+request+"]", "1")).WantFresh(200)
	g.Call("POST", "/rpc", fmt.Sprintf("["+request+"]", "1")).WantReplayOf(batch)
	wantText(t, "the notice", g.Call("POST", "/rpc", fmt.Sprintf("["+request+"]", "2")).WantProblem(409, "duplicate").Body, "paid")
	tool.WantEffects(2)
}
