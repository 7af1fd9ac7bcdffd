package config

import (
	"strings"
	"unicode"
)

func (r *resolver) operators(f named[fileOperator]) []Operator {
	if f.set && len(f.value) == 0 {
		r.fail(f.origin, "names no operator; remove the key to use the token that derives from the secret")
	}
	var operators []Operator
	for _, o := range f.value {
		r.checkParty(o.origin)
		can := []Permission{View, Approve, Operate}
		if o.value.Can.set {
			can = values(o.value.Can)
		}
		if len(can) == 0 {
			r.fail(o.value.Can.origin, "must list view, approve or operate; remove the key to allow all three")
		}
		operators = append(operators, Operator{Name: o.name, Token: r.credential(o.value.Token), Can: can})
	}
	return operators
}

// checkParty checks the name of an agent or an operator.
func (r *resolver) checkParty(at origin) {
	if strings.TrimSpace(at.name) == "" || strings.ContainsFunc(at.name, unicode.IsControl) {
		r.fail(at, "a name must not be blank or hold control characters")
	}
}

func (r *resolver) auth(f fileAuth) Auth {
	a := Auth{Anonymous: f.Anonymous.value, Introspection: r.introspection(f.Introspection), AuthZEN: r.authZEN(f.AuthZEN)}
	for _, k := range f.APIKeys.value {
		r.checkParty(k.origin)
		if k.name == "anonymous" {
			r.fail(k.origin, "this name is kept for callers with no credential; choose another")
		}
		a.APIKeys = append(a.APIKeys, APIKey{Agent: k.name, Key: r.credential(k.value.Key), Scopes: values(k.value.Scopes)})
	}
	seen := map[string]string{}
	for _, j := range f.JWT.value {
		a.Issuers = append(a.Issuers, r.issuer(j))
		name := j.value.Issuer
		if other, taken := seen[name.value]; taken {
			r.fail(name.origin, "is the same as %s; list an issuer once", other)
		}
		seen[name.value] = name.path
	}
	return a
}

func (r *resolver) issuer(j field[fileIssuer]) Issuer {
	f := j.value
	issuer := Issuer{
		Issuer:   f.Issuer.value,
		Audience: f.Audience.value,
		TLS:      r.clientTLS(f.TLS),
		Claims:   f.Claims.value.resolve(),
	}
	if issuer.Issuer == "toolgw" || strings.HasPrefix(issuer.Issuer, "toolgw:") {
		r.fail(f.Issuer.origin, `"toolgw" and names that start with "toolgw:" are the gateway's own`)
	}
	discovered := !f.JWKSURL.set && !f.PublicKeyFile.set && !f.HMACSecret.set && strings.Contains(issuer.Issuer, "://")
	if !discovered {
		r.exactlyOne(j.origin, "jwks_url, public_key_file and hmac_secret", f.JWKSURL.origin, f.PublicKeyFile.origin, f.HMACSecret.origin)
	}
	switch {
	case discovered:
		r.jwksURL(f.Issuer)
	case f.JWKSURL.set:
		issuer.JWKSURL = r.jwksURL(f.JWKSURL)
	case f.TLS.set:
		r.fail(f.TLS.origin, "applies only to jwks_url")
	}
	if f.PublicKeyFile.set {
		issuer.PublicKeys = r.publicKeys(f.PublicKeyFile)
	}
	if f.HMACSecret.set {
		issuer.HMACSecret = r.secret(f.HMACSecret, minSecret)
	}
	return issuer
}

func (f fileClaims) resolve() Claims {
	return Claims{Agent: f.Agent.value, User: f.User.value, Run: f.Run.value, Scopes: f.Scopes.value}
}

func (r *resolver) jwksURL(f field[string]) string {
	u := r.httpURL(f, "a JWKS is public")
	if u == nil {
		return ""
	}
	if u.Scheme == "http" && !isLoopback(u.Hostname()) {
		r.warn(f.origin, "is plain http, so anyone on the network path can swap the keys and forge tokens; use https")
	}
	return u.String()
}

// exactlyOne requires one of a mapping's keys. A misspelt one counts.
func (r *resolver) exactlyOne(parent origin, names string, keys ...origin) {
	count := 0
	for _, k := range keys {
		if k.set || r.settled[k.path] {
			count++
		}
	}
	if count != 1 {
		r.fail(parent, "needs exactly one of %s", names)
	}
}
