package config

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
)

// The defaults of the settings that flags can override.
const (
	DefaultListen      = "127.0.0.1:8080"
	DefaultAdminListen = "127.0.0.1:8081"
	DefaultDir         = "./toolgw-data"
)

// Overrides are settings from flags or the environment. One that is not empty
// wins over the file, except Secret.
type Overrides struct {
	Listen      string
	AdminListen string
	// Dir or Redis replaces the file's choice of store; both is an error. A
	// relative Dir starts at the working folder.
	Dir   string
	Redis string
	// Secret is one secret, with no comma. It applies when the file has none.
	Secret string
	// Protocol is that of ForUpstream's upstream.
	Protocol string
}

// Load reads a YAML or JSON file. The error has one line for each mistake, as
// FILE:LINE:COLUMN: KEY: MESSAGE, and never holds a secret.
func Load(path string, o Overrides) (*Config, error) {
	r := newReport(path)
	cfg, err := loadWith(path, o, r)
	if err != nil {
		return nil, &loadError{err, r.sources}
	}
	return cfg, nil
}

func loadWith(path string, o Overrides, r *report) (*Config, error) {
	data, err := r.sources.read(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", path, err)
	}
	dir, err := filepath.Abs(filepath.Dir(path))
	if err != nil {
		return nil, fmt.Errorf("finding the folder of %s: %w", path, err)
	}
	return parseWith(data, dir, o, r)
}

// Parse is Load for a file's content. Messages call it name, and its relative
// paths start at dir.
func Parse(data []byte, name, dir string, o Overrides) (*Config, error) {
	return parseWith(data, dir, o, newReport(name))
}

func parseWith(data []byte, dir string, o Overrides, r *report) (*Config, error) {
	root := parseDocument(data, "auth and upstreams", r)
	if root == nil {
		return nil, r.err()
	}
	f := decodeFile(root, dir, r)
	if f == nil {
		return nil, r.err()
	}
	return resolve(f, dir, o, r)
}

// ForUpstream returns the config of a gateway with no file: anonymous, with one
// upstream, "default", mounted at the root.
func ForUpstream(url string, o Overrides) (*Config, error) {
	const outline = "{auth: {anonymous: true}, upstreams: {default: {url: none, path: /}}}"
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	r := newReport("")
	f := decodeFile(parseDocument([]byte(outline), "auth and upstreams", r), dir, r)
	upstream := &f.Upstreams.value[0].value
	upstream.URL, upstream.Protocol = fromFlag("--upstream", url), fromFlag("--protocol", o.Protocol)
	if !slices.Contains([]string{"", "http", "mcp"}, o.Protocol) {
		r.fail(upstream.Protocol.origin, "must be http or mcp")
	}
	return resolve(f, dir, o, r)
}

// ForHandler is ForUpstream for a handler in this process. Which hosts and origins to
// serve is left to the handler, as it was without the gateway.
func ForHandler(o Overrides) (*Config, error) {
	const outline = `{auth: {anonymous: true}, hosts: ["*"], origins: ["*"], upstreams: {default: {handler: true, path: /}}}`
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	return Parse([]byte(outline), "", dir, o)
}
