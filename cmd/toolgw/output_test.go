package main

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func TestAnExportIsEscapedForATerminal(t *testing.T) {
	var shown strings.Builder
	export := io.MultiReader(strings.NewReader("{\"run\":\"é\u009b2J\u202e\"}\n{"), iotest.ErrReader(io.ErrUnexpectedEOF))
	if err := copyPrintable(&shown, export); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("an export that broke off gave %v", err)
	}
	if want := `{"run":"é\u009b2J\u202e"}` + "\n{"; shown.String() != want {
		t.Errorf("got %q, want %q", shown.String(), want)
	}
}
