package forwarded

import (
	"slices"
	"strings"
)

// inCookies returns the credentials in a request's Cookie headers. A cookie whose name tells nothing
// is taken for the credential if the request has no other, and is Doubtful if it has.
func inCookies(headers []string, hasOthers bool) []Credential {
	var sessions, unknown []string
	for _, header := range headers {
		for cookie := range strings.SplitSeq(header, ";") {
			cookie = strings.TrimSpace(cookie)
			name, _, _ := strings.Cut(strings.ToLower(cookie), "=")
			switch {
			case cookie == "" || namesNobody(name):
			case containsAny(name, sessionWords):
				sessions = append(sessions, cookie)
			default:
				unknown = append(unknown, cookie)
			}
		}
	}
	slices.Sort(sessions)
	slices.Sort(unknown)

	var found []Credential
	for _, cookie := range sessions {
		found = append(found, secret("Cookie", cookie))
	}
	for _, cookie := range unknown {
		credential := secret("Cookie", cookie)
		if hasOthers || sessions != nil {
			credential.Kind = Doubtful
		}
		found = append(found, credential)
	}
	return found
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
	nobodyWords = []string{"affinity", "sticky", "csrf", "xsrf", "antiforgery"}
)

func namesNobody(name string) bool {
	// AWSALBAuthSessionCookie and AWSELBAuthSessionCookie hold a user's sign-in at the load balancer.
	if strings.Contains(name, "authsession") {
		return false
	}
	return slices.Contains(nobodyNames, name) || containsAny(name, nobodyWords) ||
		slices.ContainsFunc(nobodyPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func containsAny(name string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}
