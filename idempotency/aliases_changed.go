package idempotency

import (
	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/call/guess"
)

// This file has the aliases of a retry that differs from its first call, in its credential or in its key.

// withoutCredential returns the alias by which a retry with a refreshed credential finds its action.
// There is none if nothing but the content could connect the two calls, since that is also how two
// users who ask for the same thing look.
func (m *keyMaker) withoutCredential() []alias {
	l := m.lookup
	connected := l.basis == byKey || l.basis != byIdentity && l.caller.hasUser && !l.harmless()
	switch {
	case !connected || l.caller.person == l.caller.holder:
		return nil
	case l.outlivesCredential():
		return []alias{{key: m.configured(l.caller.person), link: same}}
	default:
		return []alias{{key: m.configured(l.caller.person), link: likely}}
	}
}

// inSession returns the alias by which a retry with a refreshed credential finds an action of the same
// MCP session. It is the key that the call would have with the credential that began the session.
func (m *keyMaker) inSession() []alias {
	l := m.lookup
	if l.call.SessionOwner == "" || l.basis != byKey && l.harmless() {
		return nil
	}
	return []alias{{key: m.configured(l.call.SessionOwner), link: same}}
}

// outlivesCredential reports whether an equal call under another credential is surely a retry: it
// has a key that no other user can have, or it comes from the same user with the same key or run.
func (l *lookup) outlivesCredential() bool {
	if l.caller.hasUser && (l.agentKey.text != "" || l.call.Run != "") {
		return true
	}
	return randomKey.MatchString(l.agentKey.text)
}

// withoutMadeUpKey returns the aliases by which a retry with a new made-up key finds its action.
func (m *keyMaker) withoutMadeUpKey() []alias {
	l := m.lookup
	madeUp := l.agentKey.madeUp || l.agentKey.text == "" && l.content.hasKey
	// In a call that only looks, a key may well be the thing that is looked up.
	looks := l.call.Effect == call.Read || guess.Kind(l.call.Guess) == guess.Looks
	if !madeUp || looks || l.tool.Dedupe.IgnoreKeys || l.call.KeyOnly {
		return nil
	}
	// keyless returns the alias that is the key of the same call with no key at all.
	keyless := func(caller string) alias {
		return alias{key: m.key(naming{caller: caller, content: l.content.configuredKeyless, split: true}), link: likely}
	}
	asSent := m.key(naming{caller: m.sent.holder, content: l.content.wholeKeyless, sentRun: true})
	aliases := []alias{
		{key: m.derive(append([]string{"made up", asSent}, m.unusualHeaders(l.tool.KeyHeader)...)...), link: likely},
		keyless(l.caller.holder),
	}
	if l.caller.hasUser && !l.harmless() { // the retry may have a refreshed credential as well
		aliases = append(aliases, keyless(l.caller.person))
	}
	if l.call.SessionOwner != "" && !l.harmless() {
		aliases = append(aliases, keyless(l.call.SessionOwner))
	}
	return aliases
}
