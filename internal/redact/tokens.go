package redact

import (
	"encoding/base64"
	"strings"
)

// A shape is a kind of token: a prefix and at least length more characters.
type shape struct {
	prefix string
	length int
	chars  *charset
	loose  bool // ordinary names have this prefix too, so the rest must not read as words
}

var pathChar = newCharset(letters + digits + "_-/")

// shapes holds the known tokens by their first byte.
var shapes, tokenStart = func() (all [256][]shape, first *charset) {
	first = newCharset("Be") // PEM and JWT
	add := func(length int, chars *charset, loose bool, prefixes string) {
		for p := range strings.FieldsSeq(prefixes) {
			all[p[0]] = append(all[p[0]], shape{p, length, chars, loose})
			first[p[0]] = true
		}
	}
	add(8, wordChar, false, `tgwo_ sk_live_ sk_test_ rk_live_ rk_test_ sk-ant- sk-proj- github_pat_ glpat- glrt-
		gldt- glptt- xoxb- xoxp- xoxa- xoxr- xoxs- xoxe- xapp- shpat_ shpss_ shpca_ shppa_ sq0atp- sq0csp-
		dop_v1_ doo_v1_ dckr_pat_ lin_api_ GOCSPX- xkeysib- sb_secret_ pypi-AgE AGE-SECRET-KEY- pscale_pw_
		pscale_tkn_`)
	add(8, tokenChar, false, `whsec_ ya29. ATATT3`)
	add(16, alnum, false, `ghp_ gho_ ghu_ ghs_ ghr_`)
	add(30, wordChar, false, `AIza`)
	add(16, alnum, true, `AKIA ASIA`)
	add(20, wordChar, true, `sk- sk_ hf_ npm_ gsk_ xai- pplx- r8_ ntn_ secret_ sbp_ tvly- nvapi- glsa_ sntrys_
		sntryu_ PMAK- NRAK- figd_ lsv2_ pcsk_ pat-na1- pat-eu1- tskey-`)
	add(32, wordChar, true, `dapi`)
	add(20, dottedChar, true, `SG. hvs. hvb. dp.pt. dp.st.`)
	add(20, pathChar, false, `hooks.slack.com/services/ discord.com/api/webhooks/`)
	return all, first
}()

// token masks a vendor's token, JWT or private key that starts at i.
func (sc *scanner) token(i int) {
	s := sc.text
	rest := s[i:]
	switch {
	case strings.HasPrefix(rest, "eyJ"):
		sc.jwt(i)
	case strings.HasPrefix(rest, "BEGIN ") && at(s, i-1) == '-':
		sc.privateKey(i)
	}
	for _, sh := range shapes[s[i]] {
		if sh.prefix[1] != rest[1] || !strings.HasPrefix(rest, sh.prefix) {
			continue
		}
		if sc.r.view == forMade && oneOf(sh.prefix, "AKIA", "ASIA") { // the id of the new key
			continue
		}
		from := i + len(sh.prefix)
		head := s[from:sh.chars.skip(s[:min(len(s), from+64)], from)]
		cut := sc.open && from+len(head) == len(s)
		if len(head) < sh.length && !cut || sh.loose && !generated(head) {
			continue
		}
		sc.tokenEnd = sh.chars.skip(s, from)
		sc.add(i, sc.tokenEnd)
		return
	}
}

// generated reports whether s looks generated and not like words. It does if it has a run of
// 12 or more letters and digits that is not a word, any run of 20, or frequent changes between
// letters and digits.
func generated(s string) bool {
	for i := 0; i < len(s); i++ {
		end := alnum.skip(s, i)
		if end-i >= 12 && !isWord(s[i:end]) || end-i >= 20 {
			return true
		}
		i = end
	}
	return looksRandom(s)
}

// jwt masks a JWT that starts at i. It leaves base64 JSON without dots alone, because page
// cursors look like that.
func (sc *scanner) jwt(i int) {
	s := sc.text
	header := wordChar.skip(s, i)
	end := dottedChar.skip(s, header)
	for s[end-1] == '.' {
		end--
	}
	if header-i >= 10 && end-header > 2 {
		sc.add(i, end)
	}
	sc.tokenEnd = end
}

func (sc *scanner) privateKey(begin int) {
	s := sc.text
	label, _, _ := strings.Cut(s[begin:min(len(s), begin+48)], "-")
	if !strings.Contains(label, "PRIVATE KEY") {
		return
	}
	from := min(len(s), begin+len(label)+len("-----"))
	sc.tokenEnd = indexFrom(s, from, "-----END")
	sc.conceal(span{from, sc.tokenEnd})
}

// basicPassword decodes the credential of HTTP basic authentication. Where the
// password is empty the user name is the secret, and is returned.
func basicPassword(credential string) (string, bool) {
	b, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(credential, "="))
	if err != nil || strings.ContainsFunc(string(b), func(r rune) bool { return r < ' ' || r == '\uFFFD' }) {
		return "", false
	}
	user, password, ok := strings.Cut(string(b), ":")
	if password == "" {
		return user, ok
	}
	return password, ok
}
