//go:build !linux && !darwin

package upstream

func limitUnsent(uintptr) {}
