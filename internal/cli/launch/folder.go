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
	// folderPrefix begins the name of a launch's folder, which only its user can read.
	folderPrefix = "toolgw-launch-"
	bundleFile   = "ca.pem"
	// A running launch marks its files as used every touchEvery, or else the system would clean them away
	// after some days. A folder that has not been marked for abandonedAfter is that of a launch that was killed.
	touchEvery     = time.Hour
	abandonedAfter = 7 * 24 * time.Hour
)

// makeFolder returns a folder for a launch's files, which lasts until remove is called.
//
// A process that outlives the launch still names that folder in PATH and in its trust variables. In the
// temporary folder, another user could make it anew and fill it. So that is used only if private cannot be.
func makeFolder(private string) (dir string, remove func(), err error) {
	for _, parent := range []string{private, os.TempDir()} {
		if dir, err = makeFolderIn(parent); err == nil {
			break
		}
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

func makeFolderIn(parent string) (string, error) {
	if parent == "" || strings.ContainsRune(parent, os.PathListSeparator) {
		return "", fmt.Errorf("PATH cannot name a folder in %q", parent)
	}
	parent, err := filepath.Abs(parent) // the command may change its working folder
	if err == nil {
		err = os.MkdirAll(parent, 0o700)
	}
	if err != nil {
		return "", err
	}
	RemoveUnused(parent, folderPrefix, enclosingFile, abandonedAfter)
	return os.MkdirTemp(parent, folderPrefix)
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
