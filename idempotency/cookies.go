package idempotency

import (
	"maps"
	"slices"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/forwarded"
	"github.com/toolgw/toolgw/internal/store"
)

// A session cookie tells callers apart, yet a tool may set one with any answer, even a 500. Rails and
// Laravel do so every time. The retry then carries a cookie that the first call did not have, and would
// look like another caller's call. So a result also takes the keys that this retry will have.

// aliasesAfter returns the keys that the call has only once its client has taken an answer's cookies.
func (n names) aliasesAfter(l *lookup, answer *call.Response) []alias {
	if answer == nil || answer.Header["Set-Cookie"] == nil || l.basis != byKey && l.basis != byContent {
		return nil
	}
	cookies := forwarded.CookiesAfter(l.call.Header["Cookie"], answer.Header["Set-Cookie"])
	if cookies == nil { // a caller who has been signed out cannot be told from others
		return nil
	}
	c, retry := *l.call, *l
	c.Header = maps.Clone(c.Header)
	c.Header["Cookie"] = cookies
	retry.call, retry.caller, retry.aliases = &c, n.callerOf(&c, c.Header), nil
	if retry.caller.holder == l.caller.holder {
		return nil
	}
	n.findKeys(&retry)
	return slices.DeleteFunc(append(retry.aliases, alias{key: retry.key, link: same}), func(a alias) bool {
		return a.link == formerOnly || l.hasKey(a.key)
	})
}

func (l *lookup) hasKey(key string) bool {
	return key == l.key || slices.ContainsFunc(l.aliases, func(a alias) bool { return a.key == key })
}

// putWithAliases is put for a record that gains aliases. It gets those whose keys hold nothing.
func (rs *records) putWithAliases(key string, old *record, r record, added []alias) []store.Write {
	// After a resend, r may have some of them already.
	added = slices.DeleteFunc(added, func(a alias) bool {
		return slices.Contains(r.Aliases, a.key) || slices.Contains(r.LikelyAliases, a.key)
	})
	for _, a := range added {
		r.addAlias(a)
	}
	writes := rs.put(key, old, r)
	for i, w := range writes {
		if slices.ContainsFunc(added, func(a alias) bool { return a.key == w.Key }) {
			writes[i].If = store.Absent
		}
	}
	return writes
}
