package embedded

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/toolgw/toolgw/internal/store"
)

func TestALazyCommitIsDurableAfterTheNextOne(t *testing.T) {
	t.Parallel()
	dir, memory := t.TempDir(), vfs.NewCrashableMem()
	s, _ := start(t, dir, memory)
	keys := []string{"lazy", "next", "lazy at the end"}
	for _, key := range keys {
		batch := store.Batch{Writes: []store.Write{{Key: key, Token: store.NewToken()}}, Lazy: key != "next"}
		if _, err := s.Commit(t.Context(), batch); err != nil {
			t.Fatal(err)
		}
		if stored, err := store.GetOne(t.Context(), s, key); err != nil || !stored.Exists() {
			t.Fatalf("%s is not visible: %v", key, err)
		}
	}
	crashed, _ := start(t, dir, memory.CrashClone(vfs.CrashCloneCfg{}))
	stored, err := crashed.Get(t.Context(), keys[:2]...)
	if err != nil || !stored[0].Exists() || !stored[1].Exists() {
		t.Fatalf("after a power cut: %v, %v", stored, err)
	}
	if loss := crashed.Loss(); loss.Open {
		t.Errorf("the last commit counts as lost: %+v", loss)
	}
}
