package main

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

// thriftyAbove is the size from which the process is sparing with memory. With the program's code,
// that stays under 1 GiB.
const thriftyAbove = 800 << 20

// conserveMemory has the garbage collector run more often once the process is large, until ctx ends.
// By itself Go lets the heap grow to twice what is in use.
//
// A fixed limit would keep the collector running without pause in a gateway whose bounds allow more.
// So the limit stays a quarter above what is in use. If GOMEMLIMIT is set, that decides instead.
func conserveMemory(ctx context.Context) {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	inUse := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	for {
		metrics.Read(inUse)
		used := int64(inUse[0].Value.Uint64() + inUse[1].Value.Uint64())
		debug.SetMemoryLimit(max(thriftyAbove, used+used/4))
		select {
		case <-time.After(time.Second):
		case <-ctx.Done():
			return
		}
	}
}
