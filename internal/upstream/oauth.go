package upstream

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/config/secret"
)

const (
	exchangeGrant   = "urn:ietf:params:oauth:grant-type:token-exchange"
	accessTokenType = "urn:ietf:params:oauth:token-type:access_token"

	maxTokenAnswer = 64 << 10
	maxToken       = 16 << 10
	maxTokenConns  = 64
	longestLife    = 24 * time.Hour
)

var errExchangeRefused = errors.New("the exchange was refused")

// These are OAuth's error codes. subjectErrors can be the fault of the caller's token in an
// exchange, and gatewayErrors cannot.
var (
	subjectErrors = []string{"invalid_request", "invalid_grant", "invalid_scope", "invalid_target", "access_denied"}
	gatewayErrors = []string{"invalid_client", "unauthorized_client", "unsupported_grant_type", "server_error", "temporarily_unavailable"}
)

// tokenServer is an OAuth token endpoint. Its errors quote nothing that the server
// sent, since any of that may be a secret.
type tokenServer struct {
	*config.OAuth
	transport *http.Transport
}

func newTokenServer(settings *config.OAuth) *tokenServer {
	transport := newTransport(settings.TLS, writeIdleTime)
	transport.MaxConnsPerHost = maxTokenConns
	return &tokenServer{OAuth: settings, transport: transport}
}

type tokenAnswer struct {
	AccessToken string         `json:"access_token"`
	TokenType   string         `json:"token_type"`
	ExpiresIn   jsontext.Value `json:"expires_in"`
	Error       string         `json:"error"`
}

// life reads expires_in, which some servers send as a string.
func (a tokenAnswer) life() (life time.Duration, stated bool) {
	seconds, err := strconv.ParseFloat(strings.Trim(string(a.ExpiresIn), `"`), 64)
	if err != nil || math.IsNaN(seconds) {
		return 0, false
	}
	return time.Duration(min(max(seconds, 0), longestLife.Seconds()) * float64(time.Second)), true
}

// ask fetches a token, and follows no redirect.
func (s *tokenServer) ask(subject secret.Text) (tokenAnswer, error) {
	ctx, cancel := context.WithTimeout(context.Background(), s.Timeout)
	defer cancel()
	status, body, err := s.post(ctx, s.form(subject))
	if err != nil {
		return tokenAnswer{}, s.failure(ctx, err)
	}
	var answer tokenAnswer
	readable := len(body) <= maxTokenAnswer && json.Unmarshal(body, &answer) == nil
	switch value := answer.AccessToken; {
	case status != http.StatusOK:
		err = s.refusal(status, answer.Error)
	case !readable:
		err = fmt.Errorf("the token endpoint's answer is not a token in JSON of up to %d bytes", maxTokenAnswer)
	case value == "" || len(value) > maxToken || strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' }):
		err = errors.New("the token endpoint's answer has no access_token that fits in a header")
	case answer.TokenType != "" && !strings.EqualFold(answer.TokenType, "Bearer"):
		err = errors.New("the token endpoint's token_type is not Bearer")
	case value == subject.Reveal():
		err = errors.New("the token endpoint gave back the caller's own token, which is never forwarded")
	}
	return answer, err
}

func (s *tokenServer) form(subject secret.Text) url.Values {
	form := url.Values{"grant_type": {"client_credentials"}}
	if !subject.IsZero() {
		form = url.Values{
			"grant_type": {exchangeGrant}, "requested_token_type": {accessTokenType},
			"subject_token": {subject.Reveal()}, "subject_token_type": {accessTokenType},
		}
	}
	for name, value := range map[string]string{"scope": strings.Join(s.Scopes, " "), "audience": s.Audience, "resource": s.Resource} {
		if value != "" {
			form.Set(name, value)
		}
	}
	if s.SecretInBody {
		form.Set("client_id", s.ClientID)
		form.Set("client_secret", s.ClientSecret.Reveal())
	}
	return form
}

// basic returns the client's credentials as RFC 6749 2.3.1 encodes them.
func (s *tokenServer) basic() string {
	return base64.StdEncoding.EncodeToString([]byte(url.QueryEscape(s.ClientID) + ":" + url.QueryEscape(s.ClientSecret.Reveal())))
}

func (s *tokenServer) post(ctx context.Context, form url.Values) (status int, body []byte, err error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.TokenURL, strings.NewReader(form.Encode()))
	if err != nil {
		return 0, nil, err
	}
	request.Header = http.Header{"Content-Type": {"application/x-www-form-urlencoded"}, "Accept": {"application/json"}, "User-Agent": {"toolgw"}}
	if !s.SecretInBody {
		request.Header.Set("Authorization", "Basic "+s.basic())
	}
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return 0, nil, err
	}
	defer response.Body.Close()
	body, err = io.ReadAll(io.LimitReader(response.Body, maxTokenAnswer+1))
	return response.StatusCode, body, err
}

// failure returns an error that is safe to log. Some errors of the transport quote the bytes of
// the answer, which may hold a token, so only the kinds that never do are passed on.
func (s *tokenServer) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return fmt.Errorf("the token endpoint did not answer within %s", s.Timeout)
	}
	if cause, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("the token endpoint: %w", cause)
	}
	if cause, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("the token endpoint: %w", cause)
	}
	return errors.New("the token endpoint's answer broke off or is not HTTP")
}

func (s *tokenServer) refusal(status int, code string) error {
	what, ours := "the token endpoint answered "+strconv.Itoa(status), slices.Contains(gatewayErrors, code)
	if ours || slices.Contains(subjectErrors, code) {
		what += " " + code
	}
	// A refusal with no error code may come from a proxy, so it says nothing about the caller.
	if s.Exchange && code != "" && !ours && (status == http.StatusBadRequest || status == http.StatusForbidden) {
		return fmt.Errorf("%w: %s", errExchangeRefused, what)
	}
	return errors.New(what)
}
