package redact

import (
	"bytes"
	"io"
)

// A Masker hides known secrets in answers on their way to an agent, without
// changing their length. It is immutable and safe for concurrent use.
type Masker struct {
	needles []needle
}

// NewMasker returns a Masker for secrets. Those under 4 bytes are ignored.
func NewMasker(secrets []string) *Masker {
	m := &Masker{}
	for _, s := range secrets {
		m.needles = appendNeedles(m.needles, s)
	}
	return m
}

// Mask overwrites each secret in b with '*', whether plain, JSON-escaped or
// URL-escaped, and reports whether there was one.
func (m *Masker) Mask(b []byte) (found bool) {
	spans, _ := m.find(b)
	overwrite(b, spans)
	return len(spans) > 0
}

// find returns the secrets in b, and where the longest tail that may yet become
// one starts. Nothing is overwritten until all are found, since they may overlap.
func (m *Masker) find(b []byte) (spans []span, tail int) {
	tail = len(b)
	for k := range m.needles {
		n := &m.needles[k]
		for i := next(n, b, 0, bytes.IndexByte); i < len(b); i = next(n, b, i+1, bytes.IndexByte) {
			if matched, end := match(n, b, i); matched == len(n.secret) {
				spans = appendSpan(spans, span{i, end})
			} else if end == len(b) {
				tail = min(tail, i)
			}
		}
	}
	return spans, tail
}

func overwrite(b []byte, spans []span) {
	for _, s := range spans {
		for i := s.start; i < min(s.end, len(b)); i++ {
			b[i] = '*'
		}
	}
}

// Writer returns a writer that masks what it passes to w, across writes. It
// holds back only a tail that is the start of a secret. Close writes that tail
// and does not close w.
func (m *Masker) Writer(w io.Writer) io.WriteCloser {
	return &maskWriter{m: m, w: w}
}

type maskWriter struct {
	m    *Masker
	w    io.Writer
	held []byte // as it came
	owed int    // leading bytes of held that end a secret already found
	err  error
}

func (w *maskWriter) Write(p []byte) (int, error) {
	if w.err != nil {
		return 0, w.err
	}
	b := p
	if len(w.held) > 0 {
		w.held = append(w.held, p...)
		b = w.held
	}
	spans, tail := w.m.find(b)
	if w.owed > 0 {
		spans = append(spans, span{0, w.owed})
	}
	if len(spans) > 0 && len(w.held) == 0 {
		w.held = append(w.held, p...) // p is not ours to change
		b = w.held
	}
	overwrite(b[:tail], spans)
	if tail > 0 {
		if _, w.err = w.w.Write(b[:tail]); w.err != nil {
			return 0, w.err
		}
	}
	w.owed = 0
	for _, s := range spans {
		if s.start <= tail {
			w.owed = max(w.owed, s.end-tail)
		}
	}
	w.held = append(w.held[:0], b[tail:]...)
	return len(p), nil
}

func (w *maskWriter) Close() error {
	if w.err != nil || len(w.held) == 0 {
		return w.err
	}
	spans, _ := w.m.find(w.held)
	overwrite(w.held, append(spans, span{0, w.owed}))
	_, w.err = w.w.Write(w.held)
	w.held, w.owed = nil, 0
	return w.err
}
