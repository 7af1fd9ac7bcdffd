package storm

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
)

// fillerSize is more than a pipe holds.
const fillerSize = 2 << 20

// processLog is the pipe that a gateway logs to, across all its restarts. It is copied to a file.
type processLog struct {
	pipe, file *os.File
	// blocked is locked while the pipe is not read.
	blocked sync.Mutex
}

func newProcessLog(t *testing.T, path string) *processLog {
	file, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	from, pipe, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	l, copied := &processLog{pipe: pipe, file: file}, make(chan error)
	go func() { _, err := io.Copy(l, from); copied <- err }()
	t.Cleanup(func() {
		if err := errors.Join(pipe.Close(), <-copied, from.Close(), file.Close()); err != nil {
			t.Error(err)
		}
		if strings.Contains(l.text(), "panic") {
			t.Errorf("%s shows a panic", path)
		}
	})
	return l
}

// Write leaves out the zeros that block fills the pipe with.
func (l *processLog) Write(read []byte) (int, error) {
	l.blocked.Lock()
	defer l.blocked.Unlock()
	_, err := l.file.Write(bytes.ReplaceAll(read, []byte{0}, nil))
	return len(read), err
}

// block stops reading the pipe and fills it, so that the gateway's next line cannot be written.
func (l *processLog) block() (unblock func()) {
	l.blocked.Lock()
	var filling sync.WaitGroup
	filling.Go(func() { _, _ = l.pipe.Write(make([]byte, fillerSize)) })
	return func() { l.blocked.Unlock(); filling.Wait() }
}

func (l *processLog) text() string {
	text, _ := os.ReadFile(l.file.Name()) // It exists until the test is over.
	return string(text)
}
