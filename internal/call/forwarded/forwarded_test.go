package forwarded

import (
	"net/http"
	"slices"
	"strings"
	"testing"
)

func credentials(lines string) (holders, values []string) {
	h := http.Header{}
	for line := range strings.SplitSeq(lines, "\n") {
		name, value, _ := strings.Cut(line, ": ")
		h.Add(name, value)
	}
	for _, c := range In(h, false) {
		values = append(values, c.Value)
		if c.Kind != Doubtful {
			holders = append(holders, c.Holder)
		}
	}
	return holders, values
}

func TestWhatTellsCallersApart(t *testing.T) {
	const sameCaller, sameButNoAnswer, another = "the same caller", "the same caller, but not given the answer", "another caller"
	for _, c := range []struct{ first, second, want string }{
		{"Authorization: Bearer a", "Authorization: Bearer b", another},
		{"X-Vault-Token: a", "X-Vault-Token: b", another},
		{"X-Forwarded-User: ann", "X-Forwarded-User: bob", another},
		{"X-Api-Key: shared\nCookie: JSESSIONID=a", "X-Api-Key: shared\nCookie: JSESSIONID=b", another},
		{"Cookie: i_like_gitea=a", "Cookie: i_like_gitea=b", another},
		{"Cookie: AWSELBAuthSessionCookie-0=a", "Cookie: AWSELBAuthSessionCookie-0=b", another},
		{"Authorization: AWS4-HMAC-SHA256 Credential=A/1/s3, Signature=1", "Authorization: AWS4-HMAC-SHA256 Credential=B/1/s3, Signature=1", another},
		{`Authorization: OAuth oauth_consumer_key="c", oauth_token="ann", oauth_signature="1"`, `Authorization: OAuth oauth_consumer_key="c", oauth_token="bob", oauth_signature="1"`, another},
		{"Cookie: NSC_AAAC=a", "Cookie: NSC_AAAC=b", another},
		{"Authorization: token a:b", "Authorization: token a:c", another},

		{"Accept: */*", "Cookie: AWSALB=1; AWSALBCORS=1; __cf_bm=2; ARRAffinity=3; BIGipServerweb=4; _ga=5; XSRF-TOKEN=6", sameCaller},
		{"Cookie: sid=a; route=1; token=b", "Cookie: token=b; route=2\nCookie: sid=a", sameCaller},
		{"Remote-User: ann\nCookie: xyz=1", "Remote-User: ann\nCookie: xyz=2", sameCaller},
		{"X-Csrf-Token: 1", "X-Csrf-Token: 2", sameCaller},
		{"Authorization: AWS4-HMAC-SHA256 Credential=A/20261229/s3, Signature=1", "Authorization: AWS4-HMAC-SHA256 Credential=A/20261230/s3, Signature=2", sameCaller},
		{"Authorization: SharedKey acme:ctzMq410TV3wS7upTBcunJTD=", "Authorization: SharedKey acme:LEJwMAZuFPfr0mrrA08xxxxx=", sameCaller},
		{`Authorization: Signature version="1",keyId="k",signature="1"`, `Authorization: Signature version="1",keyId="k",signature="2"`, sameCaller},
		{`Signature-Input: s=("@path");created=1;keyid="k"`, `Signature-Input: s=("@path");created=2;keyid="k"`, sameCaller},
		{`Authorization: Hawk id="k", ts="1", mac="1"`, `Authorization: Hawk id="k", ts="2", mac="2"`, sameCaller},
		{`Authorization: OAuth oauth_nonce="1", oauth_token="ann", oauth_signature="1"`, `Authorization: OAuth oauth_nonce="2", oauth_token="ann", oauth_signature="2"`, sameCaller},

		{"Authorization: Bearer e30.eyJzdWIiOiJzIn0.first", "Authorization: Bearer e30.eyJzdWIiOiJzIn0.second", sameButNoAnswer},
		{"X-Api-Key: k\nCookie: xyz=1", "X-Api-Key: k\nCookie: xyz=2", sameButNoAnswer},
	} {
		firstHolders, firstValues := credentials(c.first)
		secondHolders, secondValues := credentials(c.second)
		got := sameCaller
		if !slices.Equal(firstHolders, secondHolders) {
			got = another
		} else if !slices.Equal(firstValues, secondValues) {
			got = sameButNoAnswer
		}
		if got != c.want {
			t.Errorf("%q and then %q: %s, want %s", c.first, c.second, got, c.want)
		}
	}
}
