//go:build unix

package audit

import (
	"bufio"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func openFile(t *testing.T, path string, log *slog.Logger) (write func(string)) {
	f, err := OpenFile(path, log)
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	return func(text string) {
		if _, err := f.Write([]byte(text)); err != nil {
			t.Error(err)
		}
	}
}

func wantContent(t *testing.T, path, want string) {
	t.Helper()
	got, err := os.ReadFile(path)
	must(t, err)
	equal(t, want, string(got))
}

func TestTheFileFollowsARotation(t *testing.T) {
	t.Parallel()
	for name, rotate := range map[string]func(path string) error{
		"rename": func(path string) error { return os.Rename(path, path+".1") },
		"rename and create": func(path string) error {
			must(t, os.Rename(path, path+".1"))
			return os.WriteFile(path, nil, 0o600)
		},
		"truncate":          func(path string) error { return os.Truncate(path, 0) },
		"delete":            os.Remove,
		"delete the folder": func(path string) error { return os.RemoveAll(filepath.Dir(path)) },
	} {
		t.Run(name, func(t *testing.T) {
			path := filepath.Join(t.TempDir(), "logs", "audit.jsonl")
			write := openFile(t, path, quiet)
			write("old\n")
			must(t, rotate(path))
			write("new\n")
			write("newer\n")
			wantContent(t, path, "new\nnewer\n")
		})
	}
}

func TestTheOldFileIsUsedUntilANewOneOpens(t *testing.T) {
	t.Parallel()
	var logged strings.Builder
	path := filepath.Join(t.TempDir(), "audit.jsonl")
	write := openFile(t, path, slog.New(slog.NewTextHandler(&logged, nil)))
	must(t, os.Rename(path, path+".1"))
	must(t, os.Mkdir(path, 0o700))
	write("a\n")
	write("b\n")
	must(t, os.Remove(path))
	write("c\n")
	wantContent(t, path+".1", "a\nb\n")
	wantContent(t, path, "c\n")
	equal(t, 1, strings.Count(logged.String(), "cannot be opened again"))
}

func TestANamedPipeNeedsNoReaderAtTheStart(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "pipe")
	must(t, syscall.Mkfifo(path, 0o600))
	file, err := OpenFile(path, quiet)
	must(t, err)
	defer file.Close()
	r := memoryWorld(t).start(Options{Copy: file})
	r.calls("early")

	pipe, err := os.Open(path)
	must(t, err)
	defer pipe.Close()
	line, err := bufio.NewReader(pipe).ReadBytes('\n')
	must(t, err)
	equal(t, []string{"early"}, idsOf(t, line, TypeCall))
}
