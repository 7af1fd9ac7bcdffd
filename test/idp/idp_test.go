package idp

import (
	"slices"
	"testing"
)

func TestATokensLife(t *testing.T) {
	p := Start(t, Client{ID: "jwt"}, Client{ID: "opaque", Opaque: true})
	for _, client := range []string{"jwt", "opaque"} {
		token := p.Token(client, "a", "b")
		if got := p.Introspect(client, token); !got.Active || got.Subject != client || !slices.Equal(got.Scope, []string{"a", "b"}) {
			t.Errorf("%s: %+v", client, got)
		}
		for _, actor := range []string{"jwt", "opaque"} {
			if got := p.Introspect(actor, p.Exchange(actor, token)); !got.Active || got.Subject != client || got.Actor.Subject != actor {
				t.Errorf("%s exchanged by %s: %+v", client, actor, got)
			}
		}
		p.Revoke(client, token)
		if p.Introspect(client, token).Active {
			t.Errorf("%s: active after its revocation", client)
		}
	}
}
