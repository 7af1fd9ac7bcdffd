//go:build resume

package resume

import (
	"fmt"
	"regexp"
	"slices"
	"sync"
)

// A round is the steps that an agent takes at the same time: one model call, or the tool calls
// that it asked for.
type round []string

// task is what every agent does. Model calls and tool calls take turns.
var task = []round{
	{"model_1"}, {"read_claim", "check_fraud"},
	{"model_2"}, {"pay"},
	{"model_3"}, {"send_letter", "close_claim"},
	{"model_4"},
}

var writes = []string{"pay", "send_letter", "close_claim"}

const claim = "CL-17"

func roundOf(step string) int {
	return slices.IndexFunc(task, func(r round) bool { return slices.Contains(r, step) })
}

func isModel(step string) bool { return roundOf(step)%2 == 0 }

// An entry is one request that the model or a tool carried out. Its answer holds its number, so no
// two answers are equal, and an agent's output shows which of them it got.
type entry struct {
	step   string
	number int
}

// receipt is in the answer of a tool, and in the first words of a model's answer.
func (e entry) receipt() string { return fmt.Sprintf("[%s %d]", e.step, e.number) }

var receipts = regexp.MustCompile(`\[(\w+) (\d+)\]`)

// callID is the id that the model's answer gives to a call of a tool.
func (e entry) callID(tool string) string { return fmt.Sprintf("call_%d_%s", e.number, tool) }

// lastWords is what an agent prints once it has the whole answer.
func (e entry) lastWords() string {
	switch next := roundOf(e.step) + 1; {
	case !isModel(e.step):
		return e.receipt()
	case next < len(task):
		return e.callID(task[next][len(task[next])-1])
	default:
		return fmt.Sprintf("That is all from answer %d.", e.number)
	}
}

// A ledger lists all that the model and the tools did in one run.
type ledger struct {
	mu      sync.Mutex
	entries []entry
}

func (l *ledger) add(step string) entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := entry{step, len(l.entries) + 1}
	l.entries = append(l.entries, e)
	return e
}

func (l *ledger) all() []entry {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.entries)
}

func (l *ledger) of(step string) []entry {
	return slices.DeleteFunc(l.all(), func(e entry) bool { return e.step != step })
}
