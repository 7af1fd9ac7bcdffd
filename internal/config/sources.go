package config

import (
	"crypto/sha256"
	"errors"
	"os"

	"github.com/toolgw/toolgw/internal/config/textfile"
)

// Sources maps each file that a config was read from to a digest of its content. Comparing
// contents instead of modification times detects every way of replacing a file: writing in
// place, renaming, or swapping a symbolic link as Kubernetes does.
type Sources map[string]content

// content is the zero value for a file that could not be read, so the file counts as
// changed once it can be.
type content struct {
	digest [sha256.Size]byte
	// readOnce marks a pipe or a terminal. Reading it again would give nothing, or block.
	readOnce bool
}

// read reads a file and records it as a source.
func (s Sources) read(path string) ([]byte, error) {
	data, err := readFile(path)
	switch {
	case err != nil:
		s[path] = content{}
	case len(data) > 0 && !isRegular(path):
		s[path] = content{readOnce: true}
	default:
		s[path] = content{digest: sha256.Sum256(data)}
	}
	return data, err
}

// readText is like read, but decodes the file as text and returns UTF-8.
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

// Changed reports whether any of the files has changed since it was read.
func (s Sources) Changed() bool {
	now := Sources{}
	for path, was := range s {
		if isRegular(path) {
			_, _ = now.read(path) // a file that cannot be read is a change, and Load will report it
			if now[path] != was {
				return true
			}
		}
	}
	return false
}

// ReadOnce returns the path of a source that cannot be read again, such as a pipe, or "" if
// there is none.
func (s Sources) ReadOnce() string {
	for path, c := range s {
		if c.readOnce {
			return path
		}
	}
	return ""
}

// loadError is an error from Load, together with the files that Load had read.
type loadError struct {
	error
	sources Sources
}

func (e *loadError) Unwrap() error { return e.error }

// SourcesOf returns the files that Load had tried to read when it failed with err. Load
// will keep failing until one of them changes.
func SourcesOf(err error) Sources {
	if failed, ok := errors.AsType[*loadError](err); ok {
		return failed.sources
	}
	return nil
}
