package idempotency

import (
	"cmp"
	"slices"
)

// An action's record lies under one key, which follows from the config. An alias is another key that
// leads to that record, for a retry whose own key is not the same. There are four reasons for that:
//
//   - The config has changed, or differs between gateways. So every action also takes the key of the
//     request as it was sent, which no config changes. Behind a proxy that guards other hosts, it
//     takes that key as its host would have it if it were not listed, too.
//   - A forwarded credential was refreshed. So the action also takes a key without that credential.
//   - The retry has a new made-up key. So the action also takes a key without the made-up one.
//   - The retry has a session cookie that the first answer set. See cookies.go.
//
// A claim takes all its keys in one batch, each by compare-and-swap, and stands only if it got them.
// For a call with no forwarded credential and no unusual header, under the default config, all these
// keys are one, and the action has no alias.

// link says what two calls are if they meet at a key.
type link int

const (
	// same makes them one action.
	same link = iota
	// likely makes them one action only while the first's answer has not reached the agent.
	likely
	// formerOnly is for a key that is only read, because format 1 stored actions there.
	formerOnly
)

// alias is one of a call's other keys.
type alias struct {
	key  string
	link link
	// former is set if format 1 would have stored the call's action under this key.
	former bool
}

// naming is what goes into a key. With no key, the call's run and content do.
type naming struct {
	caller, key, content string
	// upstream is empty for the call's own.
	upstream string
	// split adds the headers that dedupe.headers lists.
	split bool
	// bare leaves out the header that names the operation.
	bare bool
	// sentRun leaves out a run that the config has named.
	sentRun bool
}

// keyMaker makes the keys of one call.
type keyMaker struct {
	names
	lookup *lookup
	// sent is the caller, and sentHeaders are the digests, before the config replaced any header
	// or gave the caller any trait.
	sent        caller
	sentHeaders map[string]string
	// made saves hashing the same naming twice.
	made map[naming]string
}

// findKeys fills in the keys of a call that retries can find, and the digests that go with them.
func (n names) findKeys(l *lookup) {
	c := l.call
	m := keyMaker{names: n, lookup: l, sent: l.caller, sentHeaders: l.headers, made: map[naming]string{}}
	if c.Replaced.Header != nil || c.Traits != nil {
		sent := c.SentHeader()
		m.sent, m.sentHeaders = n.callerWith(c, sent, nil), n.headerDigests(sent)
	}
	request := append([]string{"as sent", m.sent.exact, l.content.whole}, sortedDigests(m.sentHeaders)...)
	l.request = n.keys.Name(appendTraits(request, c.Traits)...)
	l.split, l.session = m.splitDigests(), n.sessionOf(c)

	l.baseKey = m.configured(l.caller.holder)
	l.key = l.baseKey
	repeats := l.repeatable() && n.validRepeat(l.baseKey, c.Repeat)
	if repeats {
		l.key = m.withRepeat(l.baseKey)
	}
	// Whether a repeat token is valid depends on the config, so any token counts here.
	m.add(alias{key: m.withRepeat(m.asSent("", l.content.whole)), link: same})
	if c.AsOther.Upstream != "" {
		m.add(alias{key: m.withRepeat(m.asSent(c.AsOther.Upstream, l.content.asOther)), link: same})
	}
	for _, a := range slices.Concat(m.withoutCredential(), m.inSession(), m.withoutMadeUpKey()) {
		if repeats {
			a.key = m.withRepeat(a.key)
		}
		m.add(a)
	}
	m.addFormer(repeats)
}

// add adds an alias, unless the call has that key already.
func (m *keyMaker) add(a alias) {
	l := m.lookup
	i := slices.IndexFunc(l.aliases, func(other alias) bool { return other.key == a.key })
	switch {
	case i >= 0:
		l.aliases[i].former = l.aliases[i].former || a.former
	case a.key != l.key:
		l.aliases = append(l.aliases, a)
	}
}

func (m *keyMaker) key(of naming) string {
	c, headers := m.lookup.call, m.lookup.tool.Dedupe.Headers
	if !of.split || len(headers) == 0 {
		of.split, headers = false, nil
	}
	// Some APIs name the operation in a header. CreateTable and DeleteTable with equal arguments
	// are two actions, so that header is part of the key.
	operation := c.Operation.Header
	of.bare = of.bare || of.key != "" || operation == "" || slices.Contains(headers, operation)
	of.sentRun = of.sentRun && of.key == "" && c.RunFrom != ""
	if key, ok := m.made[of]; ok {
		return key
	}

	// byContent and byRetry share a key, so that an action is still found after dedupe.by is changed.
	upstream, run := cmp.Or(of.upstream, c.Upstream), c.Run
	if of.sentRun {
		run = ""
	}
	parts := []string{string(byContent), of.caller, upstream, run, of.content}
	if of.key != "" {
		parts = []string{string(byKey), of.caller, upstream, of.key}
	}
	key := m.derive(appendHeaders(parts, c, headers)...)
	if !of.bare {
		key = m.derive(appendHeaders([]string{key}, c, []string{operation})...)
	}
	m.made[of] = key
	return key
}

func (m *keyMaker) derive(parts ...string) string { return actionPrefix + m.keys.Name(parts...) }

func (m *keyMaker) withRepeat(key string) string {
	if token := m.lookup.call.Repeat; token != "" {
		return m.derive("repeat", key, token)
	}
	return key
}

// configured returns the key that the config gives the call, if a caller has that name.
func (m *keyMaker) configured(caller string) string {
	l, c := m.lookup, m.lookup.call
	if l.basis == byIdentity {
		return m.derive(appendHeaders([]string{string(byIdentity), c.Upstream, c.Tool, c.Identity}, c, l.tool.Dedupe.Headers)...)
	}
	return m.key(naming{caller: caller, key: l.agentKey.text, content: l.content.configured, split: true})
}

// asSent returns the key of the request as it was sent. upstream and content are as in naming.
func (m *keyMaker) asSent(upstream, content string) string {
	l := m.lookup
	key, headers := m.key(naming{caller: m.sent.holder, key: l.call.Key, content: content, upstream: upstream, sentRun: true}), m.unusualHeaders("")
	if headers == nil {
		return key
	}
	return m.derive(append([]string{"as sent", key}, headers...)...)
}

// unusualHeaders returns the digests of the headers that another config could tell actions apart by,
// without the one that is named except.
func (m *keyMaker) unusualHeaders(except string) []string {
	var digests []string
	for name, digest := range m.sentHeaders {
		if name != "Content-Type" && name != m.lookup.call.Operation.Header && name != except {
			digests = append(digests, digest)
		}
	}
	slices.Sort(digests)
	return digests
}

func (m *keyMaker) splitDigests() map[string]string {
	l, headers := m.lookup, m.lookup.tool.Dedupe.Headers
	if l.call.Key == "" && l.agentKey.madeUp { // the key came in a header that otherwise does not count
		headers = append(slices.Clip(headers), l.tool.KeyHeader)
	}
	var digests map[string]string
	add := func(name string, values ...string) {
		if digests == nil {
			digests = map[string]string{}
		}
		digests[name] = m.headerDigest(name, values)
	}
	for _, name := range headers {
		if !significantHeader(name) {
			add(name, l.call.Header[name]...)
		}
	}
	if l.basis != byIdentity { // an identity is one action whoever calls
		for _, trait := range l.call.Traits {
			add(traitName(trait), trait.Value)
		}
	}
	// Equal requests share the key as sent, although a template can put them in two runs, as by a claim.
	if c := l.call; c.RunFrom != "" && (l.basis == byContent || l.basis == byRetry) {
		add("run: "+c.RunFrom, c.Run)
	}
	return digests
}
