package main

import "os"

// ballast counts as live heap, although its pages are never touched. A gateway's own
// heap is so small that the collector would else run many times a second. Unlike a
// higher GOGC, it costs the same few megabytes however large the heap grows.
var ballast []byte

func paceCollector() {
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" && ballast == nil {
		ballast = make([]byte, 24<<20)
	}
}
