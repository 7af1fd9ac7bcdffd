package config

import (
	"fmt"
	"os"
	"slices"
)

// The defaults of the settings that flags can override.
const (
	DefaultListen      = "127.0.0.1:8080"
	DefaultAdminListen = "127.0.0.1:8081"
	DefaultDir         = "./toolgw-data"
)

// requiredKeys names, for error messages, the keys that every config must have.
const requiredKeys = "auth and upstreams"

// Overrides are settings from flags or the environment. Each one that is not empty wins
// over the file, except Secret.
type Overrides struct {
	Listen      string
	AdminListen string
	// Dir or Redis replaces the file's choice of store; both is an error. A
	// relative Dir starts at the working folder.
	Dir   string
	Redis string
	// Secret is one secret, with no comma. It applies when the file has none.
	Secret string
	// LocalToken becomes Admin.LocalToken.
	LocalToken string
	// LocalProxy and ShareDir are as in gateway.Options.
	LocalProxy, ShareDir bool
	// Protocol is the upstream's protocol, http or mcp. Only ForUpstream uses it.
	Protocol string
	// Mode, enforce or observe, replaces the top-level mode. An upstream keeps a mode of its own.
	Mode string
}

// Load reads a config. The error has one line for each mistake, as
// FILE:LINE:COLUMN: KEY: MESSAGE, and never holds a secret.
func Load(in Input, o Overrides) (*Config, error) {
	data, home, err := in.read()
	if err != nil {
		return nil, &loadError{err, home.sources}
	}
	cfg, err := parseConfig(data, home, o, newReport(in.Name()))
	if err != nil {
		return nil, &loadError{err, home.sources}
	}
	return cfg, nil
}

// Parse is like Load, but takes the file's content. Error messages call the file name,
// and relative paths in it start at dir.
func Parse(data []byte, name, dir string, o Overrides) (*Config, error) {
	return parseConfig(data, newFolder(dir), o, newReport(name))
}

func parseConfig(data []byte, home folder, o Overrides, r *report) (*Config, error) {
	root := parseDocument(data, requiredKeys, r)
	if root == nil {
		return nil, r.err()
	}
	f := decodeFile(root, home, r)
	if f == nil {
		return nil, r.err()
	}
	return build(f, home, o, r)
}

// ForUpstream returns the config of a gateway with no file: anonymous, with one
// upstream, "default", mounted at the root.
func ForUpstream(url string, o Overrides) (*Config, error) {
	const outline = "{auth: {anonymous: true}, upstreams: {default: {url: none, path: /}}}"
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	r, home := newReport(""), newFolder(dir)
	f := decodeFile(parseDocument([]byte(outline), requiredKeys, r), home, r)
	upstream := &f.Upstreams.value[0].value
	upstream.URL, upstream.Protocol = fromFlag("--upstream", url), fromFlag("--protocol", o.Protocol)
	if !slices.Contains([]string{"", "http", "mcp"}, o.Protocol) {
		r.fail(upstream.Protocol.origin, "must be http or mcp")
	}
	return build(f, home, o, r)
}

// ForHandler is like ForUpstream, but the upstream is an http.Handler in this process. The
// gateway accepts every Host and Origin, and leaves those checks to the handler.
func ForHandler(o Overrides) (*Config, error) {
	const outline = `{auth: {anonymous: true}, hosts: ["*"], origins: ["*"], upstreams: {default: {handler: true, path: /}}}`
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("finding the working folder: %w", err)
	}
	return Parse([]byte(outline), "", dir, o)
}
