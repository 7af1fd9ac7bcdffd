package gateway

import "testing"

func TestConnectionsFitTheLimitOnOpenFiles(t *testing.T) {
	for files, want := range map[int64]connectionBounds{
		0: {16384, 16384}, 256: {96, 16}, 1024: {384, 64}, 65536: {16384, 4096}, 1 << 20: {16384, 16384},
	} {
		if got := fitConnections(16384, files); got != want {
			t.Errorf("with %d files: got %+v, want %+v", files, got, want)
		}
	}
}
