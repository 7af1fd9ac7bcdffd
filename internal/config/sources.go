package config

import (
	"crypto/sha256"
	"errors"
	"os"

	"github.com/toolgw/toolgw/internal/config/textfile"
)

// Sources holds the files that a config was read from, each with what it held.
// Contents are compared, not times, so that it makes no difference how a file is
// replaced: in place, by renaming, or by swapping a link above it.
type Sources map[string]content

// content is zero for a file that cannot be read, so that its coming is a change.
type content struct {
	digest [sha256.Size]byte
	// spent marks a pipe or a terminal, which gives nothing, or waits, if read again.
	spent bool
}

// read is readFile, and notes the file.
func (s Sources) read(path string) ([]byte, error) {
	data, err := readFile(path)
	switch {
	case err != nil:
		s[path] = content{}
	case len(data) > 0 && !isRegular(path):
		s[path] = content{spent: true}
	default:
		s[path] = content{digest: sha256.Sum256(data)}
	}
	return data, err
}

// readText is read for a file that must be text. It returns UTF-8.
func (s Sources) readText(path string) ([]byte, error) {
	data, err := s.read(path)
	if err != nil {
		return nil, err
	}
	return textfile.Decode(data)
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err != nil || info.Mode().IsRegular() // reading it reports the error
}

// Changed reports whether any of the files holds something else by now.
func (s Sources) Changed() bool {
	now := Sources{}
	for path, was := range s {
		if isRegular(path) {
			if _, _ = now.read(path); now[path] != was { // loading reports an error
				return true
			}
		}
	}
	return false
}

// Spent names a source that cannot be read again, or is empty.
func (s Sources) Spent() string {
	for path, c := range s {
		if c.spent {
			return path
		}
	}
	return ""
}

// loadError is an error of Load, with the files that led to it.
type loadError struct {
	error
	sources Sources
}

func (e *loadError) Unwrap() error { return e.error }

// SourcesOf returns the files that Load had tried when it failed with err. It will
// fail again until one of them changes.
func SourcesOf(err error) Sources {
	if failed, ok := errors.AsType[*loadError](err); ok {
		return failed.sources
	}
	return nil
}
