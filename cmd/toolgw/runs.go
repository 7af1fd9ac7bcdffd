package main

import (
	"fmt"
	"iter"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/spf13/cobra"

	runs "github.com/toolgw/toolgw/internal/audit/journal"
	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/recovery"
)

func newRuns() *cobra.Command {
	return group("runs", "Look at runs, and take one back", newRunsList(), newRunsShow(), newRunsRollback(), newRunsReport(), newRunsExport(), newRunsVerify())
}

func newRunsList() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "list", Short: "List runs, the last active first"}
	limit := addLimit(cmd, &o)
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		list := first(cmd, limit(), admin.List[recovery.Run](cmd.Context(), client, "/v1/runs", nil))
		return printList(cmd, &o, list, "ID LAST AGENT USER MODEL STATE STEPS DETAIL", func(r recovery.Run) []string {
			steps, detail := strconv.Itoa(r.Steps), r.Detail
			if r.MoreSteps {
				steps += "+"
			}
			if r.Rollback != nil {
				detail = rolledBackBy(r.Rollback)
			}
			return []string{runName(r.ID, r.Handle), clock(r.Last), r.Agent, r.User, r.Model, string(r.State), steps, detail}
		})
	})
}

// runName puts a run's handle first if it has one, because commands take that in place of a redacted id.
func runName(id, handle string) string {
	if handle == "" {
		return id
	}
	return handle + " (" + id + ")"
}

func rolledBackBy(r *recovery.RunRollback) string {
	return strings.TrimSuffix("rollback by "+r.Operator+": "+r.Reason, ": ")
}

// printStatus prints the lines under a run's steps.
func printStatus(cmd *cobra.Command, journal recovery.Journal) error {
	var lines []string
	if journal.Traces > 0 {
		lines = append(lines, "Left out: "+count(journal.Traces, "trace upload")+".")
	}
	for _, s := range journal.Steps {
		switch s.Undo {
		case recovery.MarkFailed:
			lines = append(lines, "The undo of "+s.ID+" failed; see "+s.UndoCall+". A rollback will stop there unless it succeeds then.")
		case recovery.MarkUnknown:
			lines = append(lines, "The undo of "+s.ID+" may or may not have run. A rollback will stop there until "+s.UndoCall+" is resolved.")
		}
	}
	if journal.State != "" {
		lines = append(lines, strings.TrimSuffix("State: "+string(journal.State)+"; "+journal.Detail, "; ")+".")
	}
	if r := journal.Rollback; r != nil {
		lines = append(lines, "On "+clock(r.Time)+", "+rolledBackBy(r))
	}
	for i, line := range lines {
		lines[i] = printable(line)
	}
	_, err := fmt.Fprintf(cmd.OutOrStdout(), "\n%s\n", strings.Join(lines, "\n"))
	return err
}

func newRunsShow() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "show RUN", Short: "Show a run's launches and steps, oldest first", Args: cobra.ExactArgs(1)}
	onlyLaunches := cmd.Flags().Bool("launches", false, "show only the launches; with --json, print a line for each launch and not for each step")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		journal, err := admin.Get[recovery.Journal](cmd.Context(), client, "/v1/journal?run="+url.QueryEscape(args[0]))
		if err != nil {
			return err
		}
		if o.json && *onlyLaunches {
			return printList(cmd, &o, each(journal.Launches), "", nil)
		}
		if !o.json {
			if err := printLaunches(cmd.OutOrStdout(), journal.Launches); err != nil || *onlyLaunches {
				return err
			}
		}
		if err := printSteps(cmd, &o, journal); err != nil || o.json {
			return err
		}
		return printStatus(cmd, journal)
	})
}

func printSteps(cmd *cobra.Command, o *operatorFlags, journal recovery.Journal) error {
	headings, launched := "ID TIME AGENT UPSTREAM CALL DECISION OUTCOME DUPLICATES UNDO ", len(journal.Launches) > 0
	if launched {
		headings += "LAUNCH REPLAYED_IN "
	}
	return printList(cmd, o, each(journal.Steps), headings+"RESULT", func(s recovery.JournalStep) []string {
		cells := []string{
			s.ID, clock(s.Time), s.Agent, s.Upstream, callName(s.Tool, s.Method, s.Path), s.Decision, string(s.Now()), strconv.Itoa(s.Duplicates), s.Undo,
		}
		if launched {
			cells = append(cells, launchCells(s)...)
		}
		return append(cells, strings.TrimPrefix(string(s.Result), "null"))
	})
}

func each[T any](items []T) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

func newRunsReport() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "report", Short: "Compare runs by agent and by model"}
	since := cmd.Flags().String("since", "7d", "only calls younger than this `duration`")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, _ []string) error {
		rows := summary[recovery.RunFigures](cmd, client, "/v1/report?since="+url.QueryEscape(*since))
		return printList(cmd, &o, rows, "BY NAME RUNS STEPS SECONDS P95 FAILED UNSETTLED DUPLICATES TOKENS_IN TOKENS_OUT", func(f recovery.RunFigures) []string {
			return []string{
				f.By, f.Name, strconv.Itoa(f.Runs), fmt.Sprintf("%.1f ± %.1f", f.Steps.Mean, f.Steps.Deviation),
				fmt.Sprintf("%.1f ± %.1f", f.Seconds.Mean, f.Seconds.Deviation), fmt.Sprintf("%.1f", f.Seconds.P95),
				fmt.Sprintf("%.0f%%", 100*f.Failed), fmt.Sprintf("%.0f%%", 100*f.Unsettled), strconv.Itoa(f.Duplicates),
				strconv.FormatInt(f.InputTokens, 10), strconv.FormatInt(f.OutputTokens, 10),
			}
		})
	})
}

func newRunsExport() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "export RUN", Short: "Print a run's signed case file", Args: cobra.ExactArgs(1)}
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		snapshot, err := client.Stream(cmd.Context(), http.MethodGet, "/v1/journal/snapshot?run="+url.QueryEscape(args[0]), nil)
		if err != nil {
			return err
		}
		return printSigned(cmd, snapshot)
	})
}

func newRunsVerify() *cobra.Command {
	var o operatorFlags
	cmd := &cobra.Command{Use: "verify FILE", Short: "Check a case file's signature", Args: cobra.ExactArgs(1)}
	texts := cmd.Flags().StringArray("public-key", nil, "verify with this `key`, from toolgw audit key, and no gateway; may be repeated")
	return o.bind(cmd, func(cmd *cobra.Command, client *admin.Client, args []string) error {
		snapshot, err := os.ReadFile(args[0])
		if err != nil {
			return err
		}
		keys, err := trustedKeys(cmd.Context(), client, *texts)
		if err != nil {
			return err
		}
		var file recovery.CaseFile
		line, err := runs.Verify(snapshot, keys)
		if err == nil {
			err = json.Unmarshal(line, &file, httpio.Lenient)
		}
		if err != nil {
			return fmt.Errorf("%s does not verify: %w", args[0], err)
		}
		sentence := fmt.Sprintf("%s verifies: run %s had %s at %s", args[0], file.ID, count(len(file.Steps), "step"), clock(file.Time))
		if len(file.Missing) > 0 {
			sentence += ". It may not be complete: " + strings.Join(file.Missing, "; ")
		}
		return report(cmd, &o, file, sentence)
	})
}
