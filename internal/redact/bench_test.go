package redact_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/toolgw/toolgw/internal/redact"
)

// refund is a typical request of 300 bytes.
const refund = `{"order_id":"ord_8841a2","amount":1999,"currency":"usd","reason":"The customer returned the item unopened and asked for a refund.",` +
	`"customer":{"id":"cus_9f8e7d6c","name":"Ada Lovelace"},"items":[{"sku":"SKU-1001","quantity":2}],` +
	`"reference":"3f2504e0-4f89-41d3-9a0c-0305e82c3301","notify":true}`

func BenchmarkCall(b *testing.B) {
	secrets := []string{strings.Repeat("k3Y", 11), strings.Repeat("t0K", 14)}
	r, m := redact.New(redact.Options{Secrets: secrets}), redact.NewMasker(secrets)
	h := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"python-httpx/0.27.0"}, "Accept": {"*/*"}}
	in := []byte(refund)
	for name, f := range map[string]func(){
		"Body":   func() { r.Body("application/json", in, nil, 4096) },
		"Header": func() { r.Header(h, nil) },
		"Learn":  func() { r.Learn(h, "", "application/json", in, redact.Paths{}) },
		"Path":   func() { r.ForAnswerTo("/v1/orders/ord_8841a2/refunds", "refund").Path("/v1/orders/ord_8841a2/refunds") },
		"With":   func() { r.With(secrets[0]) },
		"Mask":   func() { m.Mask(in) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
}

func BenchmarkPaymentsUnderALongTag(b *testing.B) {
	in := "<" + strings.Repeat("n", 1<<20) + ">" + strings.Repeat("x= v v ", 1<<17)
	for b.Loop() {
		plain.ForApprover().Payments(in, 4096)
	}
}

func BenchmarkTenMegabytes(b *testing.B) {
	for _, c := range []struct{ name, contentType, head, unit string }{
		{"array", "", "[", refund + ","},
		{"nesting", "", "", "["},
		{"escapes", "", `["`, `\n`},
		{"names", "", "", "a_key=basic [ "},
		{"lines", "", "", "{}\n"},
		{"events", sseType, "", "data: 1\n\n"},
		{"data", sseType, "", "data:\n"},
		{"form", formType, "", "a=1&"},
		{"multipart", multipartType, "", "--b\r\n\r\nx\r\n"},
	} {
		b.Run(c.name, func(b *testing.B) {
			in := []byte(c.head + strings.Repeat(c.unit, 10<<20/len(c.unit)))
			b.ReportAllocs()
			for b.Loop() {
				plain.Body(c.contentType, in, nil, 4096)
			}
		})
	}
}
