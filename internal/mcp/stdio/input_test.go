package stdio

import (
	"context"
	"io"
	"log/slog"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolgw/toolgw/internal/mcp/protocol"
)

// writeWithin writes a ping, and reports whether the writer was told that it may have been sent.
func writeWithin(t *testing.T, in *input, timeout time.Duration) (mayBeSent bool, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	defer cancel()
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { mayBeSent = true }})
	err = in.write(ctx, protocol.Request(nil, "ping", nil))
	return mayBeSent, err
}

func TestAChildThatDoesNotRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		unread, stdin := io.Pipe()
		defer unread.Close()
		process, stop := context.WithCancel(t.Context())
		in := newInput(process, stop, stdin, slog.New(slog.DiscardHandler))

		if mayBeSent, err := writeWithin(t, in, time.Second); !mayBeSent || err != nil {
			t.Errorf("the message that is half written: may be sent %t, error %v", mayBeSent, err)
		}
		gaveUp := time.Now()
		if mayBeSent, err := writeWithin(t, in, time.Second); mayBeSent || err == nil {
			t.Errorf("the message behind it: may be sent %t, error %v", mayBeSent, err)
		}
		<-process.Done()
		if waited := time.Since(gaveUp); waited != stallTime {
			t.Errorf("the process was stopped after %s, want %s", waited, stallTime)
		}
	})
}
