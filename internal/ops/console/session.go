package console

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"strings"
	"time"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/httpio/inprocess"
	"github.com/toolgw/toolgw/internal/ops/admin"
	"github.com/toolgw/toolgw/internal/store"
	"github.com/toolgw/toolgw/internal/store/keyring"
)

const (
	sessionTime = 12 * time.Hour
	noticeTime  = time.Minute

	sessionCookie = "session"
	noticeCookie  = "notice"
)

// session is kept in a cookie, so any replica can read it. The store knows only of
// those that were signed out.
type session struct {
	ID string `json:"id"`
	// Mark is what admin.Server.Mark gives.
	Mark string `json:"mark"`
}

func (s session) endedKey() string { return "signed-out/" + s.ID }

// expiring is what a cookie holds, sealed.
type expiring[T any] struct {
	Value   T         `json:"value"`
	Expires time.Time `json:"expires"`
}

// cookie has a name of this store's own, since the gateways on one host share the
// browser's cookies whatever their ports.
func (v *visit) cookie(purpose string) *http.Cookie {
	cookie := &http.Cookie{
		Name: "toolgw_" + purpose + "_" + v.server.Keys.Name("cookie")[:6], Path: "/", HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: v.r.TLS != nil || v.r.Header.Get("X-Forwarded-Proto") == "https",
	}
	if cookie.Secure {
		cookie.Name = "__Host-" + cookie.Name
	}
	return cookie
}

func setCookie[T any](v *visit, purpose string, value T, life time.Duration) {
	cookie := v.cookie(purpose)
	sealed := keyring.SealValue(v.server.Keys, "cookie/"+purpose, expiring[T]{value, time.Now().Add(life)})
	cookie.Value, cookie.MaxAge = base64.RawURLEncoding.EncodeToString(sealed), int(life.Seconds())
	http.SetCookie(v.w, cookie)
}

func readCookie[T any](v *visit, purpose string) (value T, ok bool) {
	cookie, err := v.r.Cookie(v.cookie(purpose).Name)
	if err != nil {
		return value, false
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // what is not whole does not unseal
	held, err := keyring.UnsealValue[expiring[T]](v.server.Keys, "cookie/"+purpose, sealed)
	if err != nil || time.Now().After(held.Expires) {
		return value, false
	}
	return held.Value, true
}

func (v *visit) dropCookie(purpose string) {
	cookie := v.cookie(purpose)
	cookie.MaxAge = -1
	http.SetCookie(v.w, cookie)
}

// identify sets the visit's client if an operator is signed in, or has sent a token as
// to the API. Having neither is no error.
func (v *visit) identify() error {
	s, _ := readCookie[session](v, sessionCookie)
	operator, ok := v.server.Marked(s.Mark)
	switch token := admin.TokenOf(v.r); {
	case ok:
		if ended, err := store.GetOne(v.ctx(), v.server.Store, s.endedKey()); err != nil || ended.Exists() {
			return err
		}
	case token != "":
		var err error
		if operator, err = v.server.Admit(v.ctx(), token, config.View, "console"); err != nil {
			return err
		}
		s = session{Mark: v.server.Mark(operator)}
	default:
		return nil
	}
	v.operator, v.session = operator, s
	// The API's handler must not outlive this request, after which its config may be closed.
	transport := &inprocess.Transport{Handler: v.api, Log: v.server.Log, WaitForHandler: true}
	v.client = &admin.Client{URL: "http://admin", Token: operator.Token, HTTP: &http.Client{Transport: transport}}
	return nil
}

func (v *visit) csrf() string { return v.server.Keys.Name("csrf", v.session.Mark, v.session.ID) }

type signInPage struct {
	// Code is that of a link. Opening the link does not use it up, as a preview would.
	Code, Next, Problem string
}

// askToSignIn is the answer to whoever is not signed in. why may be nil.
func (v *visit) askToSignIn(why error) {
	status, page := http.StatusUnauthorized, signInPage{Next: v.r.PostForm.Get("next")}
	switch {
	case v.r.Method == http.MethodPost:
	case v.r.URL.Path == "/sign-in":
		page.Code = v.r.URL.Query().Get("code")
	default:
		page.Next = v.r.URL.RequestURI()
	}
	if why != nil {
		problem := v.server.Explain(why)
		status, page.Problem = problem.Status, problem.Detail
	}
	v.w.Header().Set("WWW-Authenticate", admin.Challenge)
	render(v, status, "sign-in", frame{Title: "Sign in"}, page)
}

func (v *visit) signIn() {
	signIn, credential := v.server.SignIn, strings.TrimSpace(v.r.PostFormValue("token"))
	if code := v.r.PostFormValue("code"); code != "" {
		signIn, credential = v.server.SignInByLink, code
	}
	operator, err := signIn(v.ctx(), credential)
	if err != nil {
		v.askToSignIn(err)
		return
	}
	setCookie(v, sessionCookie, session{ID: rand.Text(), Mark: v.server.Mark(operator)}, sessionTime)
	v.redirect(cmp.Or(local(v.r.PostFormValue("next")), "/"))
}

// local returns "" for anything that a browser could take for another site's address.
func local(path string) string {
	if !strings.HasPrefix(path, "/") || strings.HasPrefix(path, "//") ||
		strings.ContainsFunc(path, func(r rune) bool { return r <= ' ' || r == '\\' }) {
		return ""
	}
	return path
}

func signOut(v *visit) error {
	if v.session.ID != "" {
		ended := store.Write{Key: v.session.endedKey(), Blind: true, Token: store.NewToken(), Value: []byte("ended"), TTL: sessionTime}
		if _, err := store.Swap(v.ctx(), v.server.Store, ended); err != nil {
			return err
		}
	}
	v.dropCookie(sessionCookie)
	v.redirect("/sign-in")
	return nil
}

func (v *visit) redirect(path string) {
	v.w.Header().Set("Location", path)
	v.w.WriteHeader(http.StatusSeeOther)
}

// done ends a change, with a notice on the next page.
func (v *visit) done(path, notice string) error {
	setCookie(v, noticeCookie, notice, noticeTime)
	v.redirect(path)
	return nil
}
