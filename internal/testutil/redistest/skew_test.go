package redistest

import (
	"testing"
	"time"
)

func TestSkewMovesTheTimeAndExpiresKeys(t *testing.T) {
	t.Parallel()
	s := Start(t)
	s.Skew(-time.Hour)
	must(t, s.do("set", "k", "v", "ex", 7200))
	for _, step := range []struct {
		by   time.Duration
		kept bool
	}{{-3 * time.Hour, true}, {0, true}, {2 * time.Hour, false}} {
		s.Skew(step.by)
		must(t, s.checkSkew(step.by))
		if kept := s.text("get", "k") == "v"; kept != step.kept {
			t.Errorf("with a skew of %v the key is kept: %t", step.by, kept)
		}
	}
	if s.checkSkew(0) == nil {
		t.Error("a skew of two hours passes for none")
	}
}
