package bridge

import (
	"fmt"
	"os"
	"path/filepath"
)

// WorkingFolder returns the folder in which the client has started this process, with symbolic
// links resolved so that one folder always has the same name.
func WorkingFolder() (string, error) {
	folder, err := os.Getwd()
	if err == nil {
		folder, err = filepath.EvalSymlinks(folder)
	}
	if err != nil {
		return "", fmt.Errorf("finding the working folder: %w", err)
	}
	return folder, nil
}
