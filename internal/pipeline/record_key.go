package pipeline

import (
	"bytes"
	"net/http"
	"slices"
)

// key returns the call's idempotency key for its record. It returns "" if the record masks a header that the key
// may have come in, or a part of it. masked are the headers that the config says to mask.
func (r *recorder) key(masked []string) string {
	key, names, sent := r.call.Key, []string{"Idempotency-Key", "X-Idempotency-Key"}, r.call.SentHeader()
	if key == "" && r.tool != nil && r.tool.KeyHeader != "" {
		key, names = sent.Get(r.tool.KeyHeader), []string{r.tool.KeyHeader}
	}
	if key == "" {
		return ""
	}
	// A stored call keeps its key, but not a header that the config drops.
	inHeader := slices.ContainsFunc(names, func(name string) bool { return sent[name] != nil })
	for _, name := range names {
		values := sent[name]
		if !inHeader {
			values = []string{key}
		}
		if values != nil && bytes.Contains(r.learned.Header(http.Header{name: values}, masked), []byte("[redacted]")) {
			return ""
		}
	}
	return r.learned.Short(key)
}
