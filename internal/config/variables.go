package config

import (
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Variables are the environment variables that a config's ${} references have read, with their values.
type Variables map[string]secret.Text

// IsSecretVariable reports whether an environment variable would give a program one of the config's
// secrets. That is so if the config has read a credential from it. A gateway's secret and an operator's
// token are also recognised under any other name.
func (c *Config) IsSecretVariable(name, value string) bool {
	within := func(s secret.Text) bool { return !s.IsZero() && strings.Contains(value, s.Reveal()) }
	if slices.ContainsFunc(c.Secrets, within) || slices.ContainsFunc(c.Admin.Operators, func(o Operator) bool { return within(o.Token) }) {
		return true
	}
	if _, read := c.Variables[name]; !read || basicVariable.MatchString(name) {
		return false
	}
	// A credential may also be put together from several variables.
	holds := func(s secret.Text) bool { return secretVariable(name) && strings.Contains(s.Reveal(), value) }
	return slices.ContainsFunc(c.Known, within) || slices.ContainsFunc(c.Known, holds)
}
