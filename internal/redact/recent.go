package redact

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
)

var recentSeed = maphash.MakeSeed()

// recent remembers what a function gave for texts that come again and again, such as
// the names of fields. A text takes the place of whichever shares its slot.
type recent[T any] [1024]atomic.Pointer[remembered[T]]

type remembered[T any] struct {
	text  string
	value T
}

func (r *recent[T]) get(text string, work func(string) T) T {
	slot := &r[maphash.String(recentSeed, text)%uint64(len(r))]
	if known := slot.Load(); known != nil && known.text == text {
		return known.value
	}
	text = strings.Clone(text) // or it would keep a whole body alive
	value := work(text)
	slot.Store(&remembered[T]{text, value})
	return value
}
