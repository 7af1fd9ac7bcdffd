package secret_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/internal/config/secret"
)

const value = "open sesame"

type holder struct {
	Exported secret.Text
	Pointer  *secret.Text
	List     []secret.Text
	Map      map[string]secret.Text
	hidden   secret.Text
}

func TestNothingPrintsTheValue(t *testing.T) {
	s := secret.New(value)
	h := holder{s, &s, []secret.Text{s}, map[string]secret.Text{"k": s}, s}
	outputs := map[string]string{}
	for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%q", "%x", "%d"} {
		outputs[verb] = fmt.Sprintf(strings.Repeat(verb, 4), s, &s, h, &h)
	}
	var text, structured bytes.Buffer
	slog.New(slog.NewTextHandler(&text, nil)).Info("", "secret", s, "holder", h)
	slog.New(slog.NewJSONHandler(&structured, nil)).Info("", "secret", s, "holder", h)
	encoded, err := json.Marshal(h)
	if err != nil {
		t.Fatal(err)
	}
	outputs["text log"], outputs["JSON log"], outputs["JSON"] = text.String(), structured.String(), string(encoded)

	for name, out := range outputs {
		if strings.Contains(out, value) || strings.Contains(out, hex.EncodeToString([]byte(value))) {
			t.Errorf("%s shows the value: %s", name, out)
		}
	}
	for _, name := range []string{"%v", "text log", "JSON log", "JSON"} {
		if !strings.Contains(outputs[name], "[redacted]") {
			t.Errorf("%s shows no mask: %s", name, outputs[name])
		}
	}
}

func TestRevealAndIsZero(t *testing.T) {
	if s := secret.New(value); s.Reveal() != value || s.IsZero() {
		t.Errorf("Reveal = %q, IsZero = %v", s.Reveal(), s.IsZero())
	}
	for _, s := range []secret.Text{{}, secret.New("")} {
		if s.Reveal() != "" || !s.IsZero() {
			t.Errorf("empty: Reveal = %q, IsZero = %v", s.Reveal(), s.IsZero())
		}
	}
}

func TestMatches(t *testing.T) {
	for _, c := range []struct {
		held, candidate string
		want            bool
	}{
		{value, value, true},
		{value, value + " ", false},
		{value, value[:4], false},
		{value, strings.ToUpper(value), false},
		{value, "[redacted]", false},
		{value, "", false},
		{"", "", false},
	} {
		if got := secret.New(c.held).Matches(c.candidate); got != c.want {
			t.Errorf("New(%q).Matches(%q) = %v", c.held, c.candidate, got)
		}
	}
}
