package forwarded

import (
	"regexp"
	"strings"
)

// signatureSchemes find the key id in each way of signing a request. The first group is the scheme,
// or the name of the field that holds the id.
var signatureSchemes = []*regexp.Regexp{
	// AWS Signature Version 4, and its copies at Google, Alibaba, Tencent and others.
	regexp.MustCompile(`^([A-Z0-9]+-(?:HMAC|ECDSA|RSA)-[A-Z0-9-]+) +Credential=([^/, ]+)`),
	// AWS Signature Version 2, Azure Storage and Alibaba's older form.
	regexp.MustCompile(`^(AWS|OSS|acs|SharedKey|SharedKeyLite) ([^: ]+):[A-Za-z0-9+/=]{20,}$`),
	keyID,
	regexp.MustCompile(`(?i)^(hawk|hmac|digest) (?:.*, *)?(?:id|username)="([^"]+)"`),
	regexp.MustCompile(`^(EG1-HMAC-SHA256) (client_token=[^;]+;access_token=[^;]+)`),
}

// keyID is the scheme of HTTP Message Signatures (RFC 9421), and of the drafts before it. Those put it
// into Authorization or Signature.
var keyID = regexp.MustCompile(`(?i)(?:^|^signature |[,;] *)(keyid)="([^"]+)"`)

// oauthHolder finds the two ids of an OAuth 1.0 request: the application's, and its user's.
var oauthHolder = regexp.MustCompile(`oauth_(?:consumer_key|token)="[^"]*"`)

// withoutSignature returns the key id of a signed request, because a client signs each retry anew.
// It returns any other credential as it is.
func withoutSignature(header, value string) string {
	isBearer := strings.HasPrefix(value, "Bearer ")
	if isBearer || !strings.HasPrefix(header, "Signature") && !strings.HasSuffix(header, "Authorization") {
		return value
	}
	if strings.HasPrefix(value, "OAuth ") && strings.Contains(value, "oauth_signature=") {
		return "\x00" + strings.Join(oauthHolder.FindAllString(value, -1), " ")
	}
	for _, scheme := range signatureSchemes {
		if match := scheme.FindStringSubmatch(value); match != nil {
			return "\x00" + match[1] + " " + match[2]
		}
	}
	if header == "Signature-Input" { // it names no key, and the rest of it changes with each request
		return ""
	}
	return value
}
