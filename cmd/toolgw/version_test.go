package main

import (
	"runtime"
	"strings"
	"testing"
)

func printed(t *testing.T, args ...string) string {
	t.Helper()
	var out strings.Builder
	root := newRoot()
	root.SetOut(&out)
	root.SetErr(new(strings.Builder))
	root.SetArgs(args)
	if err := root.Execute(); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func TestVersion(t *testing.T) {
	version = "v1.2.3"
	defer func() { version = "" }()
	line := printed(t, "version")
	if !strings.HasPrefix(line, "toolgw version v1.2.3 ") || !strings.Contains(line, runtime.Version()) || printed(t, "--version") != line {
		t.Errorf("version prints %q, and --version %q", line, printed(t, "--version"))
	}
	if object := printed(t, "version", "--json"); !strings.Contains(object, `"version":"v1.2.3"`) {
		t.Errorf("version --json prints %s", object)
	}
}

func TestCompletions(t *testing.T) {
	// The number is cobra's directive: 0 for files, 4 for no files, 8 for extensions, 16 for folders.
	for line, want := range map[string]string{
		"revoke ":                 "token agent user run upstream tool all :4",
		"revoke agent ":           ":4",
		"calls list --outcome ":   "done failed not_run pending unknown undone :4",
		"calls list --agent ":     ":4",
		"calls list --admin-ca ":  ":0",
		"calls show ":             ":4",
		"approvals list --state ": "pending approved unclaimed used denied outdated expired all :4",
		"serve --protocol ":       "http mcp :4",
		"serve --config ":         "yaml yml json :8",
		"serve --dir ":            ":16",
		"audit verify ":           ":0",
	} {
		got := printed(t, append([]string{"__completeNoDesc"}, strings.Split(line, " ")...)...)
		got = strings.Join(strings.Fields(got), " ")
		if got != want {
			t.Errorf("%q: got %q, want %q", line, got, want)
		}
	}
}
