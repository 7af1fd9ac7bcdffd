// Package crash kills and pauses real gateways on each side of every durable write
// and of the send, and checks the guarantees afterwards.
//
// The product holds no fault hooks. They are in testdata, and go build -overlay lays
// them over the source of the one binary that these tests run.
package crash

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/toolgw/toolgw/test/rig"
)

// patches each replace the one occurrence of an anchor in a file, and add the
// hooks that the new text calls, if any, to that file's package.
var patches = []struct{ file, anchor, text, hooks string }{
	{"gateway/storage.go", "func openStore(", "func openRealStore(", "gateway.go"},
	{"internal/pipeline/send_attempt.go", "d.rec.trace.send(", "d.rec.trace.sendBetweenPoints(", "pipeline.go"},
	// These only set the pace of deliveries. As they are shipped, each trial would wait for several seconds.
	{"internal/recovery/delivery/run.go", "pollTime = time.Second", "pollTime = time.Second / 10", ""},
	{"internal/recovery/delivery/lease.go", "leaseTime = 5 * time.Second", "leaseTime = time.Second / 2", ""},
	{"internal/pipeline/delivery_queue.go", "firstTryAfter = time.Second", "firstTryAfter = time.Second / 10", ""},
}

func TestMain(m *testing.M) { os.Exit(rig.MainWith(m, build)) }

// build uses the flags of make build, to share its cache.
func build(binary string) error {
	here, err := os.Getwd()
	if err != nil {
		return err
	}
	dir, files := filepath.Dir(binary), map[string]string{}
	for _, p := range patches {
		original, patched := filepath.Join(here, "../..", p.file), filepath.Join(dir, filepath.Base(p.file))
		source, err := os.ReadFile(original)
		if err != nil {
			return err
		}
		if n := strings.Count(string(source), p.anchor); n != 1 {
			return fmt.Errorf("%s has %q %d times, not once: mend the patches in test/crash/main_test.go", p.file, p.anchor, n)
		}
		if err := os.WriteFile(patched, []byte(strings.Replace(string(source), p.anchor, p.text, 1)), 0o600); err != nil {
			return err
		}
		files[original] = patched
		if p.hooks != "" {
			files[filepath.Join(filepath.Dir(original), "crash_hooks.go")] = filepath.Join(here, "testdata", p.hooks)
		}
	}
	text, err := json.Marshal(map[string]map[string]string{"Replace": files})
	if err != nil {
		return err
	}
	overlay := filepath.Join(dir, "overlay.json")
	if err := os.WriteFile(overlay, text, 0o600); err != nil {
		return err
	}
	return rig.Build(binary, []string{"CGO_ENABLED=0"}, "-trimpath", "-overlay", overlay)
}
