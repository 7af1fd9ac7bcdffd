package config

import (
	"crypto/sha256"
	"os"
)

// Sources holds the files that a config was read from, each with a digest of what
// it held. Contents are compared, not times, so that it makes no difference how a
// file is replaced: in place, by renaming, or by swapping a link above it.
type Sources map[string][sha256.Size]byte

// read is readFile, and notes the file unless it is a pipe or a device, which cannot
// be read twice.
func (s Sources) read(path string) ([]byte, error) {
	data, err := readFile(path)
	if info, statErr := os.Stat(path); err == nil && statErr == nil && info.Mode().IsRegular() {
		s[path] = sha256.Sum256(data)
	}
	return data, err
}

// Again returns the same files as they are now. One that cannot be read has a zero digest.
func (s Sources) Again() Sources {
	now := Sources{}
	for path := range s {
		now[path] = [sha256.Size]byte{}
		_, _ = now.read(path) // loading reports it
	}
	return now
}
