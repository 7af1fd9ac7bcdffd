package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestWrappersFindTheirSlotsAgain(t *testing.T) {
	// Each letter is a wrapper with that environment, and a space begins the next launch.
	for launches, want := range map[string]string{
		"aa aa":   "11 11",
		"aba ba":  "121 21",
		"a b c a": "1 1 1 1",
		"ab ac":   "12 12",
		"ab bac":  "12 213",
		"ab c":    "12 !",
		"a ba":    "1 1!",
	} {
		var slots runSlots
		var got []string
		for began, environments := range strings.Fields(launches) {
			taken := ""
			for _, environment := range environments {
				n, _ := slots.take(fmt.Sprint(began), string(environment))
				taken += string("!123"[n])
			}
			got = append(got, taken)
		}
		if got := strings.Join(got, " "); got != want {
			t.Errorf("%q got the slots %q, want %q", launches, got, want)
		}
	}
}
