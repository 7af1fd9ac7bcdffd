package config

import (
	"fmt"
	"path/filepath"
)

// folder is where the relative paths in one file start. Files that are read through
// sources are watched for changes.
type folder struct {
	dir     string
	sources Sources
	// variables collects those that the config's files read.
	variables Variables
}

// beside returns the folder of another file of the same config.
func (f folder) beside(path string) folder {
	f.dir = filepath.Dir(path)
	return f
}

// path returns the path of a file that is named relative to the folder.
func (f folder) path(name string) string { return inDir(f.dir, name) }

// inDir joins a relative path to dir, and returns an absolute one as it is.
func inDir(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// folderOf returns the folder of the config file at path, with no source read yet.
func folderOf(path string) (folder, error) {
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return folder{}, fmt.Errorf("finding the folder of %s: %w", path, err)
	}
	return newFolder(dir), nil
}

func newFolder(dir string) folder {
	return folder{dir: dir, sources: Sources{}, variables: Variables{}}
}
