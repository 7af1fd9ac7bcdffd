package cases

import "testing"

func TestSteps(t *testing.T) {
	cfg, all := load(t, "testdata/steps.yaml", "testdata/steps-cases.yaml")
	for _, c := range all {
		if got := Decide(t.Context(), cfg, c); got.Mismatch(c) != "" {
			t.Errorf("%s: %s: %s\n%s", c.Place, c.Name, got.Mismatch(c), got.Detail)
		}
	}
}
