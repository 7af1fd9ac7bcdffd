// Package scaffold writes a first config, for toolgw init, from an OpenAPI document or
// from an MCP client's list of servers. It reads nothing but its input, and does not trust
// that: no text in it can add a key to the config, read an environment variable, or send
// control codes to the terminal.
package scaffold

import (
	"errors"
	"fmt"
	"strings"

	"github.com/toolgw/toolgw/internal/config"
)

const (
	maxNotes     = 200
	maxUpstreams = 200
	gatewayURL   = "http://" + config.DefaultListen
)

// Result is a config, and what to tell the person who asked for it. It holds no control
// character except newlines.
type Result struct {
	// Config passes config.Parse once the variables that its header lists are set.
	Config string
	// Notes say what was left out or changed. Each is one line.
	Notes []string
	// Steps says how to start the gateway, and what to change on the agent's side.
	Steps string
}

// plan is the config that is being put together. Fields of the type scalar hold finished
// YAML. All other text is raw input, and is escaped when it is written.
type plan struct {
	upstreams    []*upstream
	variables    []variable
	notes        []string
	droppedNotes int // the notes beyond maxNotes, which are only counted

	upstreamNames, variableNames names
}

type upstream struct {
	name    string
	mcp     bool
	url     scalar
	command []scalar
	env     []setting
	headers []setting
	oauth   []setting
	// byKey is set for a server, such as a shell, where the same call is often meant
	// twice. Only calls with an idempotency key are then deduplicated.
	byKey bool
	tools []*tool
}

type setting struct {
	name  string
	value scalar
}

// variable is an environment variable that the user has to set. sample is its value while
// the config is checked.
type variable struct{ name, meaning, sample string }

func newPlan() *plan { return &plan{upstreamNames: names{}, variableNames: names{}} }

func (p *plan) note(format string, args ...any) {
	if len(p.notes) == maxNotes {
		p.droppedNotes++
		return
	}
	p.notes = append(p.notes, sanitize(fmt.Sprintf(format, args...)))
}

// variable returns ${NAME} for a new variable whose name is made of words.
func (p *plan) variable(words, meaning, sample string) string {
	name := p.variableNames.unique(strings.ToUpper(identifier(words)))
	p.variables = append(p.variables, variable{name, meaning, sample})
	return "${" + name + "}"
}

// check loads a config as `toolgw check` would with its variables set.
func (p *plan) check(text string) error {
	var pairs []string
	for _, v := range p.variables {
		pairs = append(pairs, "${"+v.name+"}", v.sample)
	}
	_, err := config.Parse([]byte(strings.NewReplacer(pairs...).Replace(text)), "", ".", config.Overrides{})
	return err
}

// try applies a change to an upstream, and reverts it if the gateway would refuse the
// result. That way only package config has to know the rules for URLs, headers and
// commands.
func (p *plan) try(u *upstream, change func() error) error {
	before, variables, notes := *u, len(p.variables), len(p.notes)
	err := change()
	if err == nil {
		bare := *u
		bare.tools = nil
		err = p.check("auth: {}\nupstreams:\n" + bare.yaml())
	}
	if err != nil {
		*u, p.variables, p.notes = before, p.variables[:variables], p.notes[:notes]
	}
	return err
}

// result writes the config and checks it. agent is the text that says what to change on
// the agent's side.
func (p *plan) result(agent string) (*Result, error) {
	text := p.yaml()
	if err := p.check(text); err != nil {
		return nil, fmt.Errorf("the config for this file would not be valid: %w", err)
	}
	if p.droppedNotes > 0 {
		p.notes = append(p.notes, fmt.Sprintf("and %d more notes", p.droppedNotes))
	}
	var steps strings.Builder
	steps.WriteString("Save the config as toolgw.yaml, and start the gateway:\n\n")
	for _, v := range p.variables {
		fmt.Fprintf(&steps, "  export %s=...   # %s\n", v.name, sanitize(v.meaning))
	}
	steps.WriteString(`  toolgw check --config toolgw.yaml
  toolgw serve --config toolgw.yaml

While it runs, make the agent's TOKEN in the same folder:

  toolgw token --agent my-agent --ttl 30d

`)
	return &Result{Config: text, Notes: p.notes, Steps: steps.String() + agent}, nil
}

// failure returns the error for a file that gave no upstream, with the first notes, which
// may say why.
func (p *plan) failure(reason string) error {
	return errors.New(strings.Join(append([]string{reason}, p.notes[:min(len(p.notes), 10)]...), "\n  "))
}
