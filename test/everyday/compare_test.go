//go:build everyday

package everyday

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
)

// A route is a way from a client to a service.
type route struct {
	gateway bool
	// lossy loses the first answer to every write, so that the client retries it.
	lossy bool
}

var (
	direct       = route{}
	through      = route{gateway: true}
	lossyThrough = route{gateway: true, lossy: true}
	lossyDirect  = route{lossy: true}

	routes = []route{direct, through, lossyThrough, lossyDirect}
)

// A step is one request and what the client saw of its answer, without the parts that differ
// from run to run, such as times and ids.
type step struct {
	request, answer string
	failed          bool
}

// A run is one sequence, as it ran on one route.
type run struct {
	steps []step
	// state is what the service holds in the end. It is not read through the gateway.
	state string
	// lost counts the answers that were lost on the way.
	lost int
}

// compareRoutes runs a sequence on every route, and compares each run with the direct one. If
// doubles is set, retries without a gateway must change the final state. That shows that the
// comparison can detect a duplicate.
func compareRoutes(t *testing.T, doubles bool, perform func(route) run) {
	want := perform(direct)
	if len(want.steps) == 0 || want.state == "" || slices.ContainsFunc(want.steps, func(s step) bool { return s.failed }) {
		t.Fatalf("the sequence does not work even directly:\n%s", want.beside(want))
	}
	plain, lossy, unguarded := perform(through), perform(lossyThrough), perform(lossyDirect)
	r := result{
		name:      strings.TrimPrefix(t.Name(), "Test"),
		calls:     len(want.steps),
		lost:      lossy.lost,
		answers:   slices.EqualFunc(plain.steps, want.steps, func(a, b step) bool { return a.answer == b.answer }),
		state:     plain.state == want.state,
		lossy:     lossy.state == want.state,
		unguarded: unguarded.state == want.state,
	}
	results = append(results, r)

	if !r.answers || !r.state {
		t.Errorf("the sequence differs through the gateway:\n%s", plain.beside(want))
	}
	// A retry may rightly get another answer, such as 404 to a DELETE, so only the state counts.
	if !r.lossy {
		t.Errorf("the sequence ends differently through the gateway when answers are lost:\n%s", lossy.beside(want))
	}
	if lossy.lost == 0 {
		t.Error("no answer was lost")
	}
	if doubles && r.unguarded {
		t.Errorf("retries without a gateway made nothing twice:\n%s", unguarded.beside(want))
	}
}

// beside formats a run. Wherever it differs from want, the direct run, it shows both.
func (r run) beside(want run) string {
	var out strings.Builder
	for i, s := range r.steps {
		fmt.Fprintf(&out, "%2d. %.300s\n", i+1, s.request)
		if i < len(want.steps) && s.answer != want.steps[i].answer {
			fmt.Fprintf(&out, "      got: %.1000s\n   direct: %.1000s\n", s.answer, want.steps[i].answer)
		} else {
			fmt.Fprintf(&out, "           %.160s\n", s.answer)
		}
	}
	fmt.Fprintf(&out, " final state: %.2000s\n", r.state)
	if r.state != want.state {
		fmt.Fprintf(&out, "direct state: %.2000s\n", want.state)
	}
	return out.String()
}

// A result says which parts of a sequence's runs equal those of its direct run.
type result struct {
	name                             string
	calls, lost                      int
	answers, state, lossy, unguarded bool
}

type table []result

// results needs no lock, since the tests run one at a time.
var results table

func (rows table) print(to io.Writer) {
	word := map[bool]string{true: "same", false: "DIFFERS"}
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "\nsequence\tcalls\tanswers\tfinal state\tanswers lost\tstate after retries\twith no gateway")
	var plain, lossy, unguarded int
	for _, r := range rows {
		fmt.Fprintf(w, "%s\t%d\t%s\t%s\t%d\t%s\t%s\n", strings.ReplaceAll(r.name, "_", " "), r.calls,
			word[r.answers], word[r.state], r.lost, word[r.lossy], strings.ToLower(word[r.unguarded]))
		if !r.answers || !r.state {
			plain++
		}
		if !r.lossy {
			lossy++
		}
		if !r.unguarded {
			unguarded++
		}
	}
	_ = w.Flush()
	fmt.Fprintf(to, "\nOf %d sequences, %d differ through the gateway. With answers lost, %d end differently through it, and %d without it.\n",
		len(rows), plain, lossy, unguarded)
}
