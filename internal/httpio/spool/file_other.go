//go:build !windows

package spool

import (
	"errors"
	"os"
)

// createUnnamed returns a file that lasts only while it is open.
func createUnnamed(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "toolgw-spool-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
