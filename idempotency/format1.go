package idempotency

import (
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/forwarded"
)

// Format 1 named some actions differently, and gave them no aliases. Their keys are hashes, so they
// cannot be migrated. A call therefore also reads the keys that format 1 would have given it.

// fromFormat1 reports whether an action that retries can find was stored in format 1.
func (r *record) fromFormat1() bool { return r.Request == "" }

// addFormer adds the keys of format 1: under this config, and under the default one. A repeat gets
// none, since it would find the action that it repeats.
func (m *keyMaker) addFormer(repeats bool) {
	l, c := m.lookup, m.lookup.call
	now := m.formerCaller(c.Header, l.caller)
	sent := now
	if c.Replaced.Header != nil {
		sent = m.formerCaller(c.SentHeader(), m.sent)
	}
	l.formerOwner = sent.exact
	if repeats {
		return
	}
	for _, of := range [...]naming{
		{caller: now.holder, key: c.Key, content: l.content.former, split: true, sentRun: true},
		{caller: now.holder, key: c.Key, content: l.content.former, split: true, bare: true, sentRun: true},
		{caller: sent.holder, key: c.Key, content: l.content.whole, sentRun: true},
	} {
		key := m.key(of)
		if m.validRepeat(key, c.Repeat) { // the token is from format 1, and this may be the retry of a repeat
			m.add(alias{key: m.withRepeat(key), link: formerOnly, former: true})
		}
		m.add(alias{key: key, link: formerOnly, former: true})
	}
}

// formerCaller returns a caller as format 1 named it. Its exact name is empty if it leaves out a
// credential that counts now, because the stored answer may then be another user's.
func (m *keyMaker) formerCaller(h http.Header, current caller) caller {
	c, credentials := m.lookup.call, forwarded.In(h, current.hasUser)
	if credentials == nil && h["Cookie"] == nil {
		return current
	}
	headers := formerCredentials(c, h)
	holder := []string{"caller", c.Caller.Issuer, c.Caller.Agent, c.Caller.User}
	exact := slices.Clip(holder)
	for _, name := range headers {
		value := headerValue(name, h[name])
		exact = append(exact, name, value)
		if subject, ok := forwarded.JWTSubject(value); ok {
			value = subject
		}
		holder = append(holder, name, value)
	}

	former := caller{holder: m.keys.Name(holder...)}
	// If the gateway's token named the user, the answer was at least that user's own.
	unnoticed := func(cr forwarded.Credential) bool {
		return !slices.Contains(headers, cr.Header) && (c.Caller.User == "" || cr.Kind == forwarded.User)
	}
	if !slices.ContainsFunc(credentials, unnoticed) {
		former.exact = m.keys.Name(exact...)
	}
	return former
}

// formerCredentials returns the headers that told callers apart in format 1, sorted.
func formerCredentials(c *call.Call, h http.Header) []string {
	if c.Caller.User != "" {
		return nil
	}
	headers := slices.DeleteFunc(slices.Sorted(maps.Keys(h)), func(name string) bool {
		return !slices.ContainsFunc(formerEndings, func(ending string) bool { return strings.HasSuffix(name, ending) })
	})
	if len(headers) == 0 && h["Cookie"] != nil {
		return []string{"Cookie"}
	}
	return headers
}

var formerEndings = []string{
	"Authorization", "Api-Key", "Apikey", "Api_key", "Api-Token", "Auth-Key", "Auth-Token", "Access-Key",
	"Access-Token", "Private-Token", "Subscription-Key",
}
