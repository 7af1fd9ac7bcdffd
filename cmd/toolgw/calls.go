package main

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"net/url"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
)

// tableRows is how many rows a table has unless --limit is given.
const tableRows = 100

func newCalls() *cobra.Command {
	return group("calls", "Look at calls, cancel queued ones, and settle those whose outcome is unknown",
		newCallsList(), newCallsShow(), newCallsCancel(), newCallsResolve())
}

func newCallsList() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "list", Short: "List calls, newest first"}
	flags := cmd.Flags()
	search := flags.String("search", "", "only calls with exactly this `value` as a path segment, a query value, a key, or in their arguments or result")
	outcome := flags.String("outcome", "", "only calls that are done, failed, not_run or undone now; or the actions that are pending or unknown")
	decision := flags.String("decision", "", "only calls with one of these `decisions`, such as replayed,duplicate")
	queued := flags.Bool("queued", false, "list what the gateway has yet to send, oldest first: queued writes and approved calls")
	strict := flags.Bool("strict", false, "exit with 1 if the list may be incomplete, as while PostgreSQL is away")
	for _, other := range []string{"outcome", "search", "decision"} {
		cmd.MarkFlagsMutuallyExclusive(other, "queued")
	}
	filters, limit := addFilters(cmd), addLimit(cmd, &o)
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		query := filters()
		if *queued {
			return printDeliveries(cmd, &o, first(cmd, limit(), admin.List[admin.Delivery](cmd.Context(), client, "/v1/deliveries", query)))
		}
		if flags.Changed("search") && call.TrimName(*search) == "" { // an unset variable in a script must not select every call
			return errors.New("--search needs a value")
		}
		query.Set("search", *search)
		query.Set("outcome", *outcome)
		query.Set("decision", *decision)
		incomplete := ""
		client.Incomplete = func(why string) { incomplete = cmp.Or(incomplete, why) }
		calls := first(cmd, limit(), admin.List[admin.CallDetail](cmd.Context(), client, "/v1/calls", query))
		switch err := printCalls(cmd, &o, calls, call.Outcome(*outcome)); {
		case err != nil || incomplete == "":
			return err
		case *strict:
			return errors.New("the list is incomplete: " + incomplete)
		default:
			client.Warn("the list is incomplete: " + incomplete)
			return nil
		}
	})
}

// printCalls prints a list of the calls that have an outcome, or of all if that is empty.
func printCalls(cmd *cobra.Command, o *operatorFlags, calls iter.Seq2[admin.CallDetail, error], outcome call.Outcome) error {
	headings := "ID TIME AGENT RUN UPSTREAM CALL DECISION OUTCOME ABOUT"
	if outcome == call.Unknown {
		headings += " RETRIES"
	}
	return printList(cmd, o, calls, headings, func(r admin.CallDetail) []string {
		name := callName(r.Tool, r.Method, r.Path)
		if r.Type == audit.TypeCount {
			name = fmt.Sprintf("(%d counted)", r.Count)
		}
		cells := []string{r.ID, clock(r.Time), r.Agent, runName(r.Run, r.RunHandle), r.Upstream, name, r.Decision, outcomeCell(r), r.Summary}
		if r.Retries != nil {
			cells = append(cells, retriesCell(*r.Retries))
		}
		return cells
	})
}

// outcomeCell gives a call's outcome, and what a rollback has made of it.
func outcomeCell(r admin.CallDetail) string {
	switch {
	case r.Outcome == recovery.OutcomeUndone:
		return "undone by " + cmp.Or(r.UndoCall, r.UndoneBy)
	case r.Undo == recovery.MarkFailed, r.Undo == recovery.MarkUnknown:
		return string(r.Outcome) + ", undo " + r.Undo
	default:
		return string(r.Outcome)
	}
}

func retriesCell(r admin.Retries) string {
	switch {
	case !r.Held:
		return "not held"
	case r.Until.IsZero():
		return "held"
	default:
		return "held until " + clock(r.Until)
	}
}

// addFilters adds the flags that select calls, and returns a function that turns them into a query.
func addFilters(cmd *cobra.Command) func() url.Values {
	flags := cmd.Flags()
	filters := map[string]*string{
		"agent":    flags.String("agent", "", "only this agent's calls"),
		"user":     flags.String("user", "", "only calls for this user"),
		"run":      flags.String("run", "", "only this run's calls"),
		"upstream": flags.String("upstream", "", "only calls to this upstream"),
		"tool":     flags.String("tool", "", "only calls to this tool, as TOOL or UPSTREAM.TOOL"),
		"since":    flags.String("since", "", "only calls younger than a `duration` such as 15m or 2d, or since a date or a time in RFC 3339"),
	}
	return func() url.Values {
		query := url.Values{}
		for name, value := range filters {
			if *value != "" {
				query.Set(name, *value)
			}
		}
		return query
	}
}

// addLimit adds --limit, and returns a function that gives the limit, or 0 for none.
func addLimit(cmd *cobra.Command, o *operatorFlags) func() int {
	limit := cmd.Flags().Int("limit", 0, "the most rows to print; default 100 in a table and all with --json")
	return func() int {
		if *limit == 0 && !o.json {
			return tableRows
		}
		return *limit
	}
}

// first ends a list after limit items, if limit is positive. If there were more, it says so on stderr.
func first[T any](cmd *cobra.Command, limit int, items iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		n := 0
		for item, err := range items {
			n++
			if limit > 0 && n > limit && err == nil {
				cmd.PrintErrf("Only the first %d are shown; --limit shows more.\n", limit)
				return
			}
			if !yield(item, err) {
				return
			}
		}
	}
}

func newCallsShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show ID", Short: "Show one call, and where its action stands now", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		detail, err := admin.Get[admin.CallDetail](cmd.Context(), client, "/v1/calls/"+url.PathEscape(args[0]))
		if err != nil {
			return err
		}
		return printFields(cmd, &o, detail)
	})
}
