package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
)

func newRunsRollback() *cobra.Command {
	var (
		o       operatorFlags
		request admin.RollbackRequest
	)
	cmd := &cobra.Command{
		Use:   "rollback (RUN | --agent ID --since DURATION)",
		Short: "Revoke a run or an agent, and undo its writes, newest first",
		Long: "Revoke a run or an agent, withdraw its open approvals, cancel its queued calls, wait for its running writes,\n" +
			"and undo its writes, newest first.\n" +
			"It stops at an undo that fails, and goes on from there when it is run again.\nIt exits 0 only if no write is left.",
		Args: cobra.MaximumNArgs(1),
	}
	flags := cmd.Flags()
	flags.StringVar(&request.Agent, "agent", "", "undo the writes of the agent with this `id`, in any run or none")
	flags.StringVar(&request.Since, "since", "", "how far back to go with --agent, a `duration` such as 30m, or a time in RFC 3339")
	flags.BoolVar(&request.DryRun, "dry-run", false, "say what would be undone, and change nothing")
	flags.StringSliceVar(&request.Skip, "skip", nil, "take the step with this `id` for undone, because you have dealt with it; may be repeated")
	return o.bindChange(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		request.Run, request.Reason = strings.Join(args, ""), o.reason
		request.Now = time.Now()
		body, err := json.Marshal(request)
		if err != nil {
			return err
		}
		lines, err := client.Stream(cmd.Context(), http.MethodPost, "/v1/rollback", body)
		if hungUp := errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET); hungUp && !request.DryRun { // it may have sent an undo
			return cutShort(err)
		}
		if err != nil {
			return err
		}
		defer lines.Close()
		if !request.DryRun {
			party := "run " + request.Run
			if request.Run == "" {
				party = "agent " + request.Agent
			}
			cmd.PrintErrf("The %s is revoked until you restore it.\n", printable(party))
			// A duration counts back from now, so a second run of this command would miss the oldest
			// writes. Give the operator a fixed time to use instead.
			if age, err := config.ParseDuration(request.Since); err == nil && request.Since != "" {
				cmd.PrintErrf("To go on later with the same writes, use --since %s\n", request.Now.Add(-age).UTC().Format(time.RFC3339Nano))
			}
		}
		return followRollback(cmd, &o, jsontext.NewDecoder(lines, httpio.Lenient), request.DryRun)
	})
}

// rollbackTally counts the lines of a rollback.
type rollbackTally struct {
	// earlier counts those of undone that an earlier rollback took back.
	undone, earlier, withdrawn, cancelled, left int
	// doubt says why there may be more writes.
	doubt string
}

func (t *rollbackTally) add(p recovery.Progress) {
	switch p.State {
	case recovery.Undone, recovery.WouldUndo:
		t.undone++
		if p.Earlier {
			t.earlier++
		}
	case recovery.Withdrawn, recovery.WouldWithdraw:
		t.withdrawn++
	case recovery.Cancelled, recovery.WouldCancel:
		t.cancelled++
	case recovery.Unrecorded:
		t.doubt = p.Detail
	default:
		t.left++
	}
}

func cutShort(cause error) error {
	return fmt.Errorf("the rollback was cut short; run it again to go on: %w", cause)
}

func followRollback(cmd *cobra.Command, o *operatorFlags, lines *jsontext.Decoder, dryRun bool) error {
	for tally := (rollbackTally{}); ; {
		var p recovery.Progress
		switch err := json.UnmarshalDecode(lines, &p); {
		case errors.Is(err, io.EOF):
			return tally.sumUp(cmd, dryRun)
		case err != nil:
			return cutShort(err)
		}
		if err := report(cmd, o, p, progressLine(p)); err != nil {
			return err
		}
		if p.State == recovery.CutShort {
			return cutShort(errors.New(p.Detail))
		}
		tally.add(p)
	}
}

// sumUp says what a rollback has done, and fails if a real one has left a write.
func (t *rollbackTally) sumUp(cmd *cobra.Command, dryRun bool) error {
	would := ""
	if dryRun {
		would = "would be "
	}
	if t.withdrawn > 0 {
		cmd.PrintErrf("%s for approval %swithdrawn.\n", count(t.withdrawn, "request"), would)
	}
	if t.cancelled > 0 {
		cmd.PrintErrf("%s %scancelled.\n", count(t.cancelled, "queued call"), would)
	}
	if dryRun && t.earlier > 0 {
		cmd.PrintErrf("%s undone earlier.\n", count(t.earlier, "step"))
	}
	switch {
	case dryRun && t.undone == t.earlier && t.left == 0 && t.doubt == "":
		cmd.PrintErrln("Nothing was changed. There is nothing left to undo.")
	case dryRun:
		cmd.PrintErrf("Nothing was changed. %s would be undone, and %d left.\n", count(t.undone-t.earlier, "step"), t.left)
	case t.doubt != "":
		return fmt.Errorf("%s undone, and at least %d left: %s", count(t.undone, "step"), t.left, t.doubt)
	case t.left > 0:
		return fmt.Errorf("%s undone, and %d left; name a step that you have dealt with by hand in --skip", count(t.undone, "step"), t.left)
	default:
		cmd.PrintErrf("%s undone, and none left.\n", count(t.undone, "step"))
	}
	return nil
}

func progressLine(p recovery.Progress) string {
	if p.State == recovery.Unrecorded || p.State == recovery.CutShort {
		return fmt.Sprintf("%-12s  %s", p.State, p.Detail)
	}
	line := fmt.Sprintf("%-12s  %s  %s %s", p.State, p.ID, p.Upstream, callName(p.Tool, p.Method, p.Path))
	if p.Summary != "" {
		line += " (" + p.Summary + ")"
	}
	if p.Undo != "" {
		line += ", by " + p.Undo
	}
	if p.Detail != "" {
		line += ": " + p.Detail
	}
	return line
}
