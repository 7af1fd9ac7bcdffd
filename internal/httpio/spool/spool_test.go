package spool

import (
	"bytes"
	"io"
	"os"
	"testing"
)

func TestASpilledBodyReadsTheSameAndLeavesNothing(t *testing.T) {
	dir, text := t.TempDir(), bytes.Repeat([]byte("in the clear "), 20_000)
	body := Of(bytes.Clone(text[:100_001]))
	if err := body.Spill(dir); err != nil {
		t.Fatal(err)
	}
	if _, err := body.Write(text[100_001:]); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		if got, err := io.ReadAll(body.Reader()); !bytes.Equal(got, text) || err != nil || body.Size() != int64(len(text)) {
			t.Errorf("read %d of %d bytes, error %v", len(got), body.Size(), err)
		}
	}
	stored, err := io.ReadAll(io.NewSectionReader(body.file, 0, body.Size()))
	if err != nil || len(stored) != len(text) || bytes.Contains(stored, []byte("the clear")) {
		t.Errorf("the file has %d bytes, error %v, and begins %.20q", len(stored), err, stored)
	}

	late := body.Reader()
	body.Close()
	if _, err := io.ReadAll(late); err == nil {
		t.Error("a closed body passed for a whole one")
	}
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the folder holds %v, error %v", left, err)
	}
}
