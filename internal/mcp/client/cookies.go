package client

import (
	"net/http"
	"slices"
	"strings"
	"time"
)

// maxCookies bounds the cookies of one link, in bytes. Servers refuse longer headers.
const maxCookies = 8 << 10

// cookies is the value of a Cookie header. A load balancer may need it to find the machine that
// has a session. All of a link's requests go to one URL, so no domain or path is kept.
type cookies string

func cookiesIn(request http.Header) cookies { return cookies(strings.Join(request["Cookie"], "; ")) }

func (c cookies) pairs() []string {
	return slices.DeleteFunc(strings.Split(string(c), "; "), func(pair string) bool { return pair == "" })
}

// without removes the cookies with a name from pairs.
func without(pairs []string, name string) []string {
	return slices.DeleteFunc(pairs, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
}

// updated returns the cookies with an answer's Set-Cookie headers applied. If they would grow
// past maxCookies, it returns them unchanged.
func (c cookies) updated(setCookie []string) cookies {
	pairs := c.pairs()
	for _, line := range setCookie {
		set, err := http.ParseSetCookie(line)
		if err != nil {
			continue
		}
		pairs = without(pairs, set.Name)
		if expired := set.MaxAge < 0 || set.MaxAge == 0 && !set.Expires.IsZero() && set.Expires.Before(time.Now()); !expired {
			pair, _, _ := strings.Cut(line, ";")
			pairs = append(pairs, strings.TrimSpace(pair))
		}
	}
	if all := strings.Join(pairs, "; "); len(all) <= maxCookies {
		return cookies(all)
	}
	return c
}

// addTo puts the cookies in a request, in place of any that it has under the same names.
func (c cookies) addTo(request http.Header) {
	if c == "" {
		return
	}
	others := cookiesIn(request).pairs()
	for _, pair := range c.pairs() {
		name, _, _ := strings.Cut(pair, "=")
		others = without(others, name)
	}
	request.Set("Cookie", strings.Join(append(others, string(c)), "; "))
}
