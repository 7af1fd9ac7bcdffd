package main

import (
	"io"
	"regexp"
	"strings"
	"testing"
)

func TestLogStyles(t *testing.T) {
	const wild = "a\x1b[2J\n\u009b\u202eb"
	for style, want := range map[logStyle]string{
		{}:                            `time=\S+ level=WARN msg="a\\x1b\[2J\\n\\u009b\\u202eb" tool="a\\x1b\S+"`,
		{terminal: true}:              `\d\d:\d\d:\d\d WARN  a\\u001b\[2J\\u000a\\u009b\\u202eb tool="a\\x1b\[2J\\n\\u009b\\u202eb"`,
		{terminal: true, color: true}: "\x1b\\[2m[0-9:]{8}\x1b\\[0m \x1b\\[33mWARN \x1b\\[0m [ -~]+",
		{terminal: true, color: true, format: "json"}: `\{"time":"\S+","level":"WARN","msg":"[ -~]+","tool":"[ -~]+"\}`,
	} {
		var out strings.Builder
		style.level = "warn"
		log, err := style.open(&out)
		if err != nil {
			t.Fatal(err)
		}
		log.Info("below the level")
		log.Warn(wild, "tool", wild)
		if !regexp.MustCompile("^" + want + "\n$").MatchString(out.String()) {
			t.Errorf("%+v: got %q", style, out.String())
		}
	}
}

func TestLogRefusesUnknownSettings(t *testing.T) {
	for flag, style := range map[string]logStyle{"--log-format": {format: "xml"}, "--log-level": {level: "loud"}} {
		if _, err := style.open(io.Discard); err == nil || !strings.Contains(err.Error(), flag) {
			t.Errorf("got %v, want an error that names %s", err, flag)
		}
	}
}
