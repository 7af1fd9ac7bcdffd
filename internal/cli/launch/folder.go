package launch

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const (
	// folderPrefix begins the name of a launch's temporary folder, which only its user can read.
	folderPrefix = "toolgw-launch-"
	bundleFile   = "ca.pem"
	// A running launch marks its files as used every touchEvery, or else the system would clean them away
	// after some days. A folder that has not been marked for abandonedAfter is that of a launch that was killed.
	touchEvery     = time.Hour
	abandonedAfter = 7 * 24 * time.Hour
)

// makeFolder returns a folder for a launch's files, which lasts until remove is called.
func makeFolder() (dir string, remove func(), _ error) {
	RemoveUnused(os.TempDir(), folderPrefix, enclosingFile, abandonedAfter)
	dir, err := os.MkdirTemp("", folderPrefix)
	if err == nil {
		dir, err = filepath.Abs(dir) // the command may change its working folder
	}
	if err != nil {
		return "", nil, fmt.Errorf("making a folder for the launch's files: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for sleep(ctx, touchEvery) {
			touch(filepath.Join(dir, bundleFile))
			touch(filepath.Join(dir, enclosingFile))
		}
	}()
	return dir, func() { stop(); _ = os.RemoveAll(dir) }, nil // what is left is removed by a later launch
}

func touch(path string) { _ = os.Chtimes(path, time.Now(), time.Now()) } // it is tried again later

// RemoveUnused removes the folders in parent that have a prefix, and whose file named mark is older than age.
func RemoveUnused(parent, prefix, mark string, age time.Duration) {
	entries, _ := os.ReadDir(parent) // there may be no such folder yet
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), prefix) {
			continue
		}
		dir := filepath.Join(parent, entry.Name())
		if info, err := os.Stat(filepath.Join(dir, mark)); err == nil && time.Since(info.ModTime()) > age {
			_ = os.RemoveAll(dir) // it may be another user's
		}
	}
}
