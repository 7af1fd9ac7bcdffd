package forwarded

import (
	"iter"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"
)

// SealedPrefix begins the value of a cookie that the gateway has sealed. The rest is base64, which no
// client escapes.
const SealedPrefix = "tgwc1_"

// IsSealed reports whether a cookie, given as name=value, looks like one that the gateway has sealed.
func IsSealed(cookie string) bool {
	_, value, _ := strings.Cut(cookie, "=")
	return strings.HasPrefix(value, SealedPrefix)
}

// Session returns those of the cookies that may stand for a sign-in, in a fixed order.
func Session(cookies []string) []string {
	sessions, unknown := sortCookies(cookies)
	if sessions != nil {
		return sessions
	}
	return unknown
}

// CookiesAfter returns the cookies, as name=value, that a client has after an answer. sent are the
// Cookie headers of its request, and set are the answer's Set-Cookie headers. Sealed cookies are left
// out, since they make no other caller.
func CookiesAfter(sent, set []string) []string {
	byName := map[string]string{}
	for cookie := range Cookies(sent) {
		name, _, _ := strings.Cut(cookie, "=")
		byName[name] = cookie
	}
	for _, line := range set {
		cookie, _, _ := strings.Cut(line, ";")
		switch parsed, err := http.ParseSetCookie(line); {
		case err != nil:
		case IsSealed(cookie), parsed.MaxAge < 0, !parsed.Expires.IsZero() && parsed.Expires.Before(time.Now()):
			delete(byName, parsed.Name)
		default:
			byName[parsed.Name] = strings.TrimSpace(cookie)
		}
	}
	return slices.Sorted(maps.Values(byName))
}

// Cookies yields each name=value of Cookie headers.
func Cookies(headers []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for cookie := range strings.SplitSeq(strings.Join(headers, ";"), ";") {
			if cookie = strings.TrimSpace(cookie); cookie != "" && !yield(cookie) {
				return
			}
		}
	}
}

// sortCookies returns the cookies that are named like a session, and those whose names tell nothing.
// It leaves out those that are known to sign nobody in.
func sortCookies(headers []string) (sessions, unknown []string) {
	for cookie := range Cookies(headers) {
		name, _, _ := strings.Cut(strings.ToLower(cookie), "=")
		switch {
		case namesNobody(name):
		case containsAny(name, sessionWords):
			sessions = append(sessions, cookie)
		default:
			unknown = append(unknown, cookie)
		}
	}
	slices.Sort(sessions)
	slices.Sort(unknown)
	return sessions, unknown
}

var sessionWords = []string{"sess", "sid", "auth", "token", "jwt", "login", "logged", "user", "identity", "remember", "account"}

// These name the cookies of load balancers, CDNs, bot filters, analytics and CSRF checks, in lower
// case. They come and change between a call and its retry, and none of them signs a caller in.
var (
	nobodyNames = []string{
		"gclb", "gcilb", "route", "routeid", "serverid", "server_id", "srv", "srv_id", "srvname", "backend", "lb", "node",
		"ingresscookie", "x-oracle-bmc-lbs-route", "do-lb", "ts", "datadome", "_abck", "ak_bmsc", "cf_clearance", "_cfuvid",
		"_ga", "_gid", "_fbp", "tipmix", "x-ms-routing-name", "x-ms-gateway-slice", "stsservicecookie", "aws-waf-token",
		"lang", "locale", "tz", "timezone",
	}
	nobodyPrefixes = []string{
		"awsalb", "awselb", "__cf", "cf_chl", "cf_ob", "cf_use", "bigipserver", "f5_", "f5avr", "ts01", "nsc_", "citrix_ns",
		"bm_", "akaalb", "akacd", "akavpau", "incap_ses", "visid_incap", "nlbi_", "aslbsa", "x-mapping-", "_ga_", "_gat",
		"_gcl_", "_hj", "_pk_", "_px", "ai_session", "ai_user", "ajs_", "__utm", "__stripe_", "dtcookie", "acw_tc",
	}
	nobodyWords = []string{"affinity", "sticky", "csrf", "xsrf", "forgery", "verificationtoken"}
	// balancerSignIns are the exceptions: they hold a user's sign-in at a load balancer of AWS or NetScaler.
	balancerSignIns = []string{"authsession", "nsc_aaac", "nsc_tmaa", "nsc_tmas"}
)

func namesNobody(name string) bool {
	if containsAny(name, balancerSignIns) {
		return false
	}
	return slices.Contains(nobodyNames, name) || containsAny(name, nobodyWords) ||
		slices.ContainsFunc(nobodyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func containsAny(name string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}
