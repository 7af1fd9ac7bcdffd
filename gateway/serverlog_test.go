package gateway

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestStrangersCannotFillTheProcessLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		log := newServerLog(slog.New(slog.NewTextHandler(&out, nil)))
		for range 1000 {
			log.Print("http: TLS handshake error from 127.0.0.1:1: EOF")
		}
		log.Print("http: panic serving 127.0.0.1:1: a bug")
		time.Sleep(serverLogEvery)
		log.Print("http: TLS handshake error from 127.0.0.1:2: EOF")
		if text := out.String(); strings.Count(text, "\n") != serverLogBurst+2 || !strings.Contains(text, `a bug" earlier_lines_left_out=980`) {
			t.Errorf("the log has:\n%s", text)
		}
	})
}
