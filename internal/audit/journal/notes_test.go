package journal

import (
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

func TestWhichUndoCounts(t *testing.T) {
	s := memory.New()
	defer s.Close()
	keys, err := keyring.Open(t.Context(), s, []secret.Text{secret.New(strings.Repeat("a", 32))})
	if err != nil {
		t.Fatal(err)
	}
	j := New(s, keys, time.Hour)
	// The notes are in the order in which they are written. One that begins with "no" cannot be sent.
	for notes, want := range map[string]string{
		"resolution":         "resolution",
		"call resolution":    "call",
		"resolution call":    "call",
		"call no-resolution": "call",
		"no-call resolution": "resolution",
		"resolution no-call": "no-call", // the action was done again, so the resolution's undo is for another object
	} {
		for note := range strings.FieldsSeq(notes) {
			undo, write := Undo{Lock: note}, j.NoteUndo
			if !strings.HasPrefix(note, "no") {
				undo.Call = &call.Side{Tool: "delete"}
			}
			if strings.HasSuffix(note, "resolution") {
				write = j.NoteResolvedUndo
			}
			if err := j.Commit(t.Context(), write(notes, undo)); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := j.Notes(t.Context(), []string{notes}); err != nil || got[0].Undo.Lock != want {
			t.Errorf("after %q, got %+v and %v", notes, got[0].Undo, err)
		}
	}
}
