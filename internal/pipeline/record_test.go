package pipeline_test

import (
	"testing"

	"github.com/toolgw/toolgw/internal/audit"
	pt "github.com/toolgw/toolgw/internal/testutil/pipelinetest"
)

func TestRecord(t *testing.T) {
	pt.Run(t, "a secret that the tool echoes is masked", pt.Config{}, func(t *testing.T, g *pt.Gateway) {
		g.Tool.Answer(pt.JSON(200, `{"note":"welcome, correct-horse-battery"}`))
		reply := g.Do(saying(pay, `{"password":"correct-horse-battery"}`)).WantFresh(200)
		record := string(audit.Encode(g.Record(reply)))
		wantText(t, "the record", record, "welcome")
		wantNoSecret(t, "the record", record, "correct-horse-battery")
	})
}
