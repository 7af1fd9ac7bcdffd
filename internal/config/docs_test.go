package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	yamlBlock    = regexp.MustCompile("(?ms)^ *```ya?ml *\n(.*?)^ *```")
	usedVariable = regexp.MustCompile(`(\w*):? *"?\$\{(\w+)\}`)
	usedFile     = regexp.MustCompile(`(\w+_file): *"?([\w./-]+)|\$\{file:([^}]+)\}`)
)

// documentedConfigs returns the YAML blocks of the README and the docs, by file and line.
func documentedConfigs(t testing.TB) map[string]string {
	t.Helper()
	blocks := map[string]string{}
	for _, page := range append(must(filepath.Glob("../../README.md")), must(filepath.Glob("../../docs/*.md"))...) {
		text := string(must(os.ReadFile(page)))
		for _, m := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
			if block := text[m[2]:m[3]]; !strings.HasPrefix(strings.TrimSpace(block), "# not a toolgw config") {
				blocks[fmt.Sprintf("%s:%d", filepath.Base(page), strings.Count(text[:m[2]], "\n"))] = block
			}
		}
	}
	if len(blocks) == 0 {
		t.Fatal("the docs have no YAML block")
	}
	return blocks
}

func TestDocumentedConfigsLoad(t *testing.T) {
	for name, block := range documentedConfigs(t) {
		t.Run(name, func(t *testing.T) {
			for _, m := range usedVariable.FindAllStringSubmatch(block, -1) {
				t.Setenv(m[2], sampleValue(m[1], m[2]))
			}
			dir := t.TempDir()
			parseIn(t, dir, makeFiles(t, dir, block), Overrides{})
		})
	}
}

func sampleValue(key, variable string) string {
	switch key {
	case "redis":
		return "redis://redis.test"
	case "url", "jwks_url", "token_url":
		return "https://api.test"
	default:
		return long(variable)
	}
}

// makeFiles makes in dir the files that a config names, and returns the config
// with its absolute paths moved there.
func makeFiles(t *testing.T, dir, config string) string {
	if strings.Contains(config, "policies/") {
		if err := os.CopyFS(filepath.Join(dir, "policies"), os.DirFS("../../policies")); err != nil {
			t.Fatal(err)
		}
	}
	cert, key := selfSigned()
	return usedFile.ReplaceAllStringFunc(config, func(use string) string {
		m := usedFile.FindStringSubmatch(use)
		path, content := m[2]+m[3], cert
		switch m[1] {
		case "key_file":
			content = key
		case "":
			content = long(path)
		}
		moved := filepath.Join(dir, filepath.Join("/", path))
		writeFile(t, moved, content)
		return strings.Replace(use, path, moved, 1)
	})
}

// A key that several parents share is documented once, by its path below them.
var sharedParent = regexp.MustCompile(`^.*\.(tls\.)`)

func TestEveryKeyIsDocumented(t *testing.T) {
	rows := strings.Split(string(must(os.ReadFile("../../docs/configuration.md"))), "\n")
	shared := namesOf(slices.Concat(keysOf(reflect.TypeFor[settings]()), keysOf(reflect.TypeFor[guards]())))
	walkKeys(reflect.TypeFor[file](), "", func(parent string, k key) {
		path := sharedParent.ReplaceAllString(joinPath(parent, k.name), "$1")
		below := strings.TrimPrefix(strings.TrimPrefix(path, "upstreams.NAME."), "tools.NAME.")
		if slices.Contains(shared, below[:strings.IndexAny(below+".", ".[")]) {
			path = below
		}
		if doc := k.tag.Get("doc"); !strings.HasSuffix(doc, ".") {
			t.Errorf("%s: the doc tag %q is not a sentence", path, doc)
		}
		row := `^\| [^|]*` + "`" + regexp.QuoteMeta(path) + "[`.[]"
		if value, ok := k.tag.Lookup("default"); ok {
			row += ` \| ` + "`" + regexp.QuoteMeta(value) + "`"
		}
		if !slices.ContainsFunc(rows, regexp.MustCompile(row).MatchString) {
			t.Errorf("docs/configuration.md has no row for %s with its default", path)
		}
	})
}
