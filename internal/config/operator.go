package config

import (
	"crypto/tls"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
)

// Admin configures the operators' listener.
type Admin struct {
	Listen    string
	TLS       *tls.Config
	Operators []Operator
	OIDC      *OIDC // nil unless it is configured
	// LocalToken is the token of the program that has started the gateway, such as `toolgw run`. It is
	// usually zero, and no file can set it.
	LocalToken secret.Text
}

// WithLocal returns the operators, followed by the holder of LocalToken if there is one. Where the config
// says who may approve and operate, that holder may only view and make agents' tokens.
func (a Admin) WithLocal(operators []Operator) []Operator {
	if a.LocalToken.IsZero() {
		return operators
	}
	local := Operator{Name: "operator", Token: a.LocalToken, Can: []Permission{View, Approve, Operate}}
	if len(a.Operators) > 0 {
		local.Name, local.Can = "(local)", []Permission{View, Mint}
		local.Mints = []MintLimit{{Agents: Patterns{"*"}, Scopes: Patterns{"*"}, TTL: time.Hour}}
	}
	return append(slices.Clone(operators), local)
}

// Permission is a kind of thing that an operator may do.
type Permission string

// The permissions.
const (
	View    Permission = "view"
	Approve Permission = "approve"
	Operate Permission = "operate"
	// Mint allows making agents' tokens, within a MintLimit. Operate allows it without a limit.
	Mint Permission = "mint"
	// AnyPermission is held by whoever has one of the others. It is for what is not secret.
	AnyPermission Permission = "any"
)

// Operator is a person, or a program such as a launcher, who may use the admin API.
type Operator struct {
	// Name is what the audit log calls the operator. Compare it with Is, and not with ==.
	Name string
	// Token is zero for an operator who signed in by OpenID Connect.
	Token secret.Text
	Can   []Permission
	// Mints are the limits of the permission Mint. A token must fit one of them.
	Mints []MintLimit
	// Groups are what an approval's by refers to.
	Groups []string
	// Aliases are other names that the identity provider has for the operator. The operator may
	// have chosen them, so they never grant anything.
	Aliases []string
}

// May reports whether the operator has a permission.
func (o Operator) May(p Permission) bool {
	return slices.Contains(o.Can, p) || p == Mint && o.May(Operate) || p == AnyPermission && len(o.Can) > 0
}

// Is reports whether name may stand for this operator. name is an operator's Name from an earlier
// decision, or the agent or user of a call. Is errs towards yes, so use it only to refuse: it keeps
// one person from approving twice, or from approving their own call.
func (o Operator) Is(name string) bool {
	own := slices.Concat(partsOfName(o.Name), o.Aliases)
	return slices.ContainsFunc(partsOfName(name), func(part string) bool {
		return part != "" && slices.ContainsFunc(own, func(alias string) bool { return strings.EqualFold(alias, part) })
	})
}

// OIDCName returns the Name of an operator who signed in by OpenID Connect, such as
// "kim@example.com (oidc:248289761001)". The subject never changes and says who it is. The label
// is for people to read, and may be empty.
func OIDCName(label, subject string) string {
	if label == "" {
		return "oidc:" + subject
	}
	return label + " (oidc:" + subject + ")"
}

var oidcName = regexp.MustCompile(`^(?:(.+) \(oidc:(.+)\)|oidc:(.+))$`)

// partsOfName returns a name and, if OIDCName made it, its label and subject. Some parts may be empty.
func partsOfName(name string) []string {
	if parts := oidcName.FindStringSubmatch(name); parts != nil {
		return parts
	}
	return []string{name}
}

// MintLimit bounds the tokens that an operator with the permission Mint may make.
type MintLimit struct {
	Agents, Scopes Patterns
	TTL            time.Duration
}

// Patterns are names in which * stands for any run of visible characters. It matches no space and
// no invisible character, with which one name could be made to look like another.
type Patterns []string

// Match reports whether any of the patterns matches the whole of name.
func (p Patterns) Match(name string) bool {
	return slices.ContainsFunc(p, func(pattern string) bool {
		expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `[^\pC\pZ]*`)
		matched, _ := regexp.MatchString("^"+expression+"$", name) // a pattern that is not UTF-8 matches nothing
		return matched
	})
}

// OIDC is the OpenID Connect provider with which operators sign in.
type OIDC struct {
	Issuer       string
	ClientID     string
	ClientSecret secret.Text // zero for a public client
	// Groups are those that have permissions.
	Groups []Group
	// Scopes are asked for besides openid. If there are none, the provider's discovery document decides.
	Scopes []string
	// NameClaim is empty for the verified email. Both claims may be dotted paths, as in Claims.
	NameClaim, GroupsClaim string
	RedirectURL            string      // empty to make it from the browser's request
	TLS                    *tls.Config // nil trusts the system's roots
}

// Group is a group of the identity provider, with what its members may do.
type Group struct {
	Name  string
	Can   []Permission
	Mints []MintLimit
}

// Grants reports whether the members of any group have a permission. It is false for a nil OIDC.
// The config cannot know how many members a group has, nor which other groups they belong to.
func (o *OIDC) Grants(p Permission) bool {
	return o != nil && slices.ContainsFunc(o.Groups, func(g Group) bool { return slices.Contains(g.Can, p) })
}
