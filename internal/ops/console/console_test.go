package console

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/toolgw/toolgw/internal/config/secret"
	"github.com/toolgw/toolgw/internal/store/keyring"
	"github.com/toolgw/toolgw/internal/store/memory"
)

func TestCookieExpiresAndIsSecureOnTLS(t *testing.T) {
	keys, err := keyring.Open(t.Context(), memory.New(), []secret.Text{secret.New("a-secret-for-the-cookies-0123456789")})
	if err != nil {
		t.Fatal(err)
	}
	for life, want := range map[time.Duration]bool{time.Hour: true, -time.Second: false} {
		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
		r.TLS = &tls.ConnectionState{}
		v := (&console{keys: keys}).visit(w, r)
		setCookie(v, sessionCookie, "value", life)
		cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
		if err != nil || !cookie.Secure || !strings.HasPrefix(cookie.Name, "__Host-") {
			t.Fatalf("the cookie is %v, with the error %v", cookie, err)
		}
		r.AddCookie(cookie)
		if _, got := readCookie[string](v, sessionCookie); got != want {
			t.Errorf("a cookie that lives %v is valid: %t", life, got)
		}
	}
}

func TestDiff(t *testing.T) {
	for _, c := range [][3]string{
		{"a b c", "a b c", "a b c"},
		{"a b c d e", "a x c e f", "a -b +x c -d e +f"},
		{"", "a", "+a"},
		{"a a", "a", "a -a"},
	} {
		var got []string
		for _, line := range diff(strings.Fields(c[0]), strings.Fields(c[1])) {
			got = append(got, map[string]string{"added": "+", "removed": "-"}[line.Kind]+line.Text)
		}
		if strings.Join(got, " ") != c[2] {
			t.Errorf("from %q to %q: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestPrettyKeepsWhatWasSent(t *testing.T) {
	got := strings.Join(pretty([]byte(`{"z":1.10,"a":9007199254740993,"z":"\u202e"}`)), "")
	if want := `{  "z": 1.10,  "a": 9007199254740993,  "z": "\u202e"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if deep := pretty([]byte(strings.Repeat("[", 5000) + strings.Repeat("]", 5000))); len(deep) != 1 {
		t.Errorf("a deep value takes %d lines", len(deep))
	}
}
