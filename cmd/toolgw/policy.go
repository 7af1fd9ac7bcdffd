package main

import (
	"fmt"
	"iter"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/toolgw/toolgw/internal/ops/admin"
)

func newPolicy() *cobra.Command {
	return group("policy", "Look at the policy, and at what it would change", newPolicyShow(), newPolicyObserved())
}

func newPolicyShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show [VERSION]", Short: "Print the policy in force, or the one that a record names", Args: cobra.MaximumNArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		policy, err := admin.Get[admin.Policy](cmd.Context(), client, "/v1/policies/"+url.PathEscape(append(args, "current")[0]))
		if err != nil {
			return err
		}
		if o.json {
			return printJSON(cmd, policy)
		}
		_, err = fmt.Fprint(cmd.OutOrStdout(), printableLines("# version "+policy.ID+"\n"+policy.Text))
		return err
	})
}

func newPolicyObserved() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "observed", Short: "Sum up what enforce would have changed in observe mode, and list doubtful stops"}
	since := cmd.Flags().String("since", "7d", "only calls younger than this `duration`")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		rows := summary[admin.Observed](cmd, client, "/v1/observed?since="+url.QueryEscape(*since))
		var doubtful []admin.Observed
		observed := func(yield func(admin.Observed, error) bool) {
			for row, err := range rows {
				if row.Doubtful != nil && !o.json {
					doubtful = append(doubtful, row)
				}
				if (err != nil || o.json || row.Calls > 0) && !yield(row, err) {
					return
				}
			}
		}
		if err := printList(cmd, &o, observed, "UPSTREAM TOOL CALLS WOULD RULES EXAMPLE", func(r admin.Observed) []string {
			return []string{r.Upstream, r.Tool, strconv.Itoa(r.Calls), tally(r.Would), tally(r.Rules), r.Example}
		}); err != nil {
			return err
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), printableLines(describeDoubts(doubtful)))
		return err
	})
}

func describeDoubts(rows []admin.Observed) string {
	if len(rows) == 0 {
		return ""
	}
	var b strings.Builder
	b.WriteString("\nCalls to these tools were taken for retries, but may have been meant: the agent had the first answer,\n" +
		"and made other writes in between. Merge one of the two lines into the config.\n")
	for _, r := range rows {
		d := r.Doubtful
		fmt.Fprintf(&b, "\n%s %s: %d doubtful, the latest %s\n  to send repeats:  %s\n  to stop them:     %s\n",
			r.Upstream, r.Tool, d.Calls, d.Example, d.SendRepeats, d.StopRepeats)
	}
	return b.String()
}

// summary fetches the rows of a summary, and warns on stderr if it is partial.
func summary[T any](cmd *cobra.Command, client *admin.Client, path string) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		s, err := admin.Get[admin.Summary[T]](cmd.Context(), client, path)
		if err != nil {
			yield(*new(T), err)
			return
		}
		if s.Partial {
			cmd.PrintErrln("This covers only the newest part of that time; give a shorter --since.")
		}
		for _, row := range s.Items {
			if !yield(row, nil) {
				return
			}
		}
	}
}

func tally(counts map[string]int) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[name], name))
	}
	return strings.Join(parts, ", ")
}
