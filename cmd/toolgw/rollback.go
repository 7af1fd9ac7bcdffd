package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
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

func followRollback(cmd *cobra.Command, o *operatorFlags, lines *jsontext.Decoder, dryRun bool) error {
	undone, withdrawn, cancelled, left, doubt := 0, 0, 0, 0, ""
	for {
		var p recovery.Progress
		err := json.UnmarshalDecode(lines, &p)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return fmt.Errorf("the rollback was cut short; run it again to go on: %w", err)
		}
		switch p.State {
		case recovery.Undone, recovery.WouldUndo:
			undone++
		case recovery.Withdrawn, recovery.WouldWithdraw:
			withdrawn++
		case recovery.Cancelled, recovery.WouldCancel:
			cancelled++
		case recovery.Unrecorded:
			doubt = p.Detail
		default:
			left++
		}
		if err := report(cmd, o, p, progressLine(p)); err != nil {
			return err
		}
	}
	would := ""
	if dryRun {
		would = "would be "
	}
	if withdrawn > 0 {
		cmd.PrintErrf("%s for approval %swithdrawn.\n", count(withdrawn, "request"), would)
	}
	if cancelled > 0 {
		cmd.PrintErrf("%s %scancelled.\n", count(cancelled, "queued call"), would)
	}
	switch {
	case dryRun:
		cmd.PrintErrf("Nothing was changed. %s would be undone, and %d left.\n", count(undone, "step"), left)
	case doubt != "":
		return fmt.Errorf("%s undone, and at least %d left: %s", count(undone, "step"), left, doubt)
	case left > 0:
		return fmt.Errorf("%s undone, and %d left; name a step that you have dealt with by hand in --skip", count(undone, "step"), left)
	default:
		cmd.PrintErrf("%s undone, and none left.\n", count(undone, "step"))
	}
	return nil
}

func progressLine(p recovery.Progress) string {
	if p.State == recovery.Unrecorded {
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
