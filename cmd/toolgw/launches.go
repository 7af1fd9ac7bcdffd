package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/toolgw/toolgw/internal/recovery"
)

// printLaunches prints a paragraph for each launch.
func printLaunches(w io.Writer, launches []recovery.Launch) error {
	var lines []string
	if len(launches) > 0 && launches[0].Number > 1 {
		lines = append(lines, fmt.Sprintf("The launches before launch %d are left out.", launches[0].Number), "")
	}
	for _, l := range launches {
		lines = append(append(lines, describeLaunch(l)...), "")
	}
	for _, line := range lines {
		if _, err := fmt.Fprintln(w, printable(line)); err != nil {
			return err
		}
	}
	return nil
}

func describeLaunch(l recovery.Launch) []string {
	title := fmt.Sprintf("Launch %d (%s) of %s", l.Number, cell(l.ID), cell(l.Agent))
	if l.User != "" {
		title += " for " + cell(l.User)
	}
	if l.Program != "" {
		title += ", running " + cell(l.Program)
	}
	if l.NoReplay {
		title += ", with no replay"
	}
	end := l.Ending()
	if l.Exit != nil {
		end = clock(l.Ended) + ", " + end
	} else if l.Calls > 0 {
		end += "; last call at " + clock(l.LastCall)
	}
	lines := []string{title, "  began   " + clock(l.Began), "  ended   " + end}
	if l.FencedBy > 0 {
		fenced := "  fenced  by launch " + strconv.Itoa(l.FencedBy)
		if l.FencedCalls > 0 {
			fenced += ", with " + count(l.FencedCalls, "call") + " refused"
		}
		lines = append(lines, fenced)
	}
	lines = append(lines, "  calls   "+l.Counts())
	for _, live := range l.Live {
		lines = append(lines, describeLive(live)...)
	}
	return lines
}

func describeLive(live recovery.LiveCall) []string {
	const indent = "          "
	lines := []string{
		fmt.Sprintf("  live    at call %d, %s (%s, %s)", live.Position, cell(callName(live.Tool, live.Method, live.Path)), live.CallID, live.Decision),
		indent + "because " + live.Why,
	}
	if live.EarlierCall != "" {
		lines = append(lines, fmt.Sprintf("%scompared with %s of launch %d:", indent, live.EarlierCall, live.EarlierLaunch))
	}
	for _, d := range live.Differences {
		lines = append(lines, indent+"  "+d.Field, indent+"    was "+cmp.Or(d.Earlier, "absent"), indent+"    now "+cmp.Or(d.Now, "absent"))
	}
	if live.Note != "" {
		lines = append(lines, indent+live.Note)
	}
	return lines
}

// launchCells returns the launch that made a step and those that had it replayed, for a table.
func launchCells(s recovery.JournalStep) []string {
	if s.LaunchNumber == 0 {
		return []string{"", s.Replays()}
	}
	return []string{strconv.Itoa(s.LaunchNumber), s.Replays()}
}
