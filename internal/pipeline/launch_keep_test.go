package pipeline_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/recovery/resume"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestAWriteThatALaunchTookBack(t *testing.T) {
	create, remove := pt.Request{Target: "POST /things", Body: `{"name":"foo"}`}, pt.Request{Target: "DELETE /things/foo"}
	leave := pt.Request{Target: "PUT /flag", Body: "{}"}
	shortWindow := pt.Config{Upstream: "dedupe: {window: 1m}"}
	pt.Run(t, "is no duplicate once the delete has been replayed", shortWindow, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, create, remove)
		time.Sleep(10 * time.Minute)
		wantResumed(g, 2, first, create, remove)
		playLaunch(g, 2, create)[0].WantFresh(200)
	})
	pt.Run(t, "is sent again, and the next launch gets that answer", noRetries, func(t *testing.T, g *pt.Gateway) {
		first := playLaunch(g, 1, create, remove, create)
		second := playLaunch(g, 2, create, leave, remove, create)
		second[0].WantReplayOf(first[0])
		second[2].WantFresh(200)
		second[3].WantFresh(200)
		wantResumed(g, 3, second, create, leave, remove, create)
	})
	pt.Run(t, "is sent by the next launch, also after its window", shortWindow, func(t *testing.T, g *pt.Gateway) {
		playLaunch(g, 1, create, remove, create)
		second := playLaunch(g, 2, create, leave, remove)
		time.Sleep(10 * time.Minute)
		wantResumed(g, 3, second, create, leave, remove)
		playLaunch(g, 3, create)[0].WantFresh(200)
	})
	pt.Run(t, "is still replayed if it has a key, pays, or is about something else", noRetries, func(t *testing.T, g *pt.Gateway) {
		steps := []pt.Request{keyed(create, "k"), {Target: "POST /things/foo/payments", Body: `{"amount":5}`}, saying(create, `{"name":"bar"}`)}
		first := playLaunch(g, 1, steps...)
		playLaunch(g, 2, remove)[0].WantFresh(200)
		wantResumed(g, 2, first, steps...)
	})
}

func TestKeptAnswersAreBounded(t *testing.T) {
	large := pt.JSON(200, `"`+strings.Repeat("x", 20<<10)+`"`)
	pt.Run(t, "a read that was too large keeps its position", pt.Config{Top: "requests: {max_stored: 1KiB}"}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(large, pt.OK)
		first := playLaunch(g, 1, lookUp, lookUp)
		for n := 2; n <= 3; n++ {
			pt.Equal(t, "why it is live", g.Record(playLaunch(g, n, lookUp)[0].WantFresh(200)).Live, resume.LiveTooLarge)
			wantResumed(g, n, first[1:], lookUp)
		}
		playLaunch(g, 3, lookUp)[0].WantFresh(200)
	})
	pt.Run(t, "parallel reads get half of runs.max_kept, and no write is sent again", pt.Config{Top: "runs: {max_kept: 100KiB}"}, func(t *testing.T, g *pt.Gateway) {
		download := func(n int) (replayed int) {
			for _, reply := range g.Together(10, func(i int) pt.Request { return inLaunch(n, pt.Request{Target: fmt.Sprint("GET /files/", i)}) }) {
				if reply.Replayed {
					replayed++
				}
			}
			return replayed
		}
		g.Tool.Answer(pt.After(time.Second, large))
		download(1)
		first := playLaunch(g, 1, prompt("go"), pay, rewordedPay)
		g.Tool.Answer(pt.OK)
		small := playLaunch(g, 1, lookUp)

		pt.Equal(t, "the reads that are replayed", download(2), 2)
		wantResumed(g, 2, append(first[:2], small...), prompt("go"), pay, lookUp)
		playLaunch(g, 2, rewordedPay)[0].WantProblem(call.Duplicate, call.Done)
	})
}

func TestTheRecordOfAReplayedModelCallNamesTheFirst(t *testing.T) {
	pt.Run(t, "and has no secret of its prompt", noRetries, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"model":"m-1","text":"hunter2-secret"}`))
		asking := prompt("password=hunter2-secret")
		first := playLaunch(g, 1, asking)[0]
		record := g.Record(playLaunch(g, 2, asking)[0].WantReplayOf(first))
		pt.Equal(t, "the record", fmt.Sprintf("%s %s %s", record.Model, []byte(record.Args), []byte(record.Result)), `m-1 "[as in `+first.CallID+`]" null`)
	})
}

func TestALaunchInRunsThatTheConfigNames(t *testing.T) {
	pt.Run(t, "only a write needs a run", pt.Config{Upstream: "run: '{{ args.claim }}'"}, func(t *testing.T, g *pt.Gateway) {
		do := func(launch string, r pt.Request) pt.Reply { r.Launch = launch; return g.Do(r) }
		claim := saying(pay, `{"claim":"c1"}`)
		do("1", prompt("go")).WantFresh(200)
		do("1", lookUp).WantFresh(200)
		do("1", pay).WantRefused(call.BadRequest)
		paid := do("1", claim)
		do("2", claim).WantReplayOf(paid)
	})
}
