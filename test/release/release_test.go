//go:build release

// Package release installs toolgw in each way that a user can, and runs it outside
// the checkout. The archive is built from the working tree, and the clones from HEAD.
package release

import (
	"crypto/sha256"
	"debug/buildinfo"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const checkout = "../.."

// try runs a command in a folder. It builds as `make build` does, to share its cache.
func try(t *testing.T, dir string, command ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

func run(t *testing.T, dir string, command ...string) string {
	t.Helper()
	out, err := try(t, dir, command...)
	if err != nil {
		t.Fatalf("%s: %v\n%s", strings.Join(command, " "), err, out)
	}
	return out
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func wantText(t *testing.T, what, got, want string) {
	t.Helper()
	if !strings.Contains(got, want) {
		t.Errorf("%s lacks %q:\n%s", what, want, got)
	}
}

func runDemo(t *testing.T, binary string) {
	t.Helper()
	dir := t.TempDir()
	wantText(t, "the demo", run(t, dir, binary, "demo"), "Every guarantee held.")
	if left := must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("the demo left %v behind", left)
	}
}

func clone(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, "git", "clone", "--quiet", "--depth=1", "file://"+must(filepath.Abs(checkout)), ".")
	return dir
}

func TestArchive(t *testing.T) {
	const (
		version = "v0.0.0-test"
		name    = "toolgw_" + version + "_" + runtime.GOOS + "_" + runtime.GOARCH
		archive = name + ".tar.gz"
	)
	dist := t.TempDir()
	run(t, checkout, "make", "release", "TARGETS="+runtime.GOOS+"/"+runtime.GOARCH, "VERSION="+version, "DIST="+dist)
	content := must(os.ReadFile(filepath.Join(dist, archive)))
	sums := string(must(os.ReadFile(filepath.Join(dist, "SHA256SUMS"))))
	if want := fmt.Sprintf("%x  %s\n", sha256.Sum256(content), archive); sums != want {
		t.Errorf("SHA256SUMS holds %q, want %q", sums, want)
	}

	run(t, dist, "tar", "-xzf", archive)
	dir := filepath.Join(dist, name)
	binary := filepath.Join(dir, "toolgw")
	t.Logf("the archive has %d bytes, and its binary %d", len(content), must(os.Stat(binary)).Size())
	build := must(buildinfo.ReadFile(binary)).String()
	wantText(t, "the build's settings", build, "CGO_ENABLED=0")
	wantText(t, "the build's settings", build, "-trimpath=true")
	wantText(t, "toolgw version", run(t, dir, binary, "version"), version)
	wantText(t, "README.md", string(must(os.ReadFile(filepath.Join(dir, "README.md")))), "# toolgw")
	run(t, dir, "env", "POLICY=payments", binary, "check", "--config", "policies/cases/toolgw.yaml",
		"--cases", "policies/cases/payments.yaml")
	runDemo(t, binary)
}

func TestBadSettingsBuildNothing(t *testing.T) {
	for setting, want := range map[string]string{
		"TARGETS=linux/amd64 plan9/amd64": "unknown target plan9/amd64",
		"TARGETS=,":                       "TARGETS names none",
		"VERSION=v1 final":                "VERSION may hold only",
	} {
		dist := t.TempDir()
		out, err := try(t, checkout, "make", "release", setting, "DIST="+dist)
		if err == nil || len(must(os.ReadDir(dist))) > 0 {
			t.Errorf("%s was accepted", setting)
		}
		wantText(t, setting, out, want)
	}
}

func TestInstallFromAClone(t *testing.T) {
	source, bin := clone(t), t.TempDir()
	run(t, source, "env", "GOBIN="+bin, "go", "install", "-trimpath", "./cmd/toolgw")
	if err := os.RemoveAll(source); err != nil {
		t.Fatal(err)
	}
	runDemo(t, filepath.Join(bin, "toolgw"))
}

func TestAnotherModuleImportsGateway(t *testing.T) {
	const module = "github.com/toolgw/toolgw"
	source, dir := clone(t), t.TempDir()
	if err := os.CopyFS(dir, os.DirFS("testdata/importer")); err != nil {
		t.Fatal(err)
	}
	run(t, dir, "cp", filepath.Join(source, "go.sum"), ".")
	run(t, dir, "go", "mod", "init", "example.com/importer")
	run(t, dir, "go", "mod", "edit", "-require", module+"@v0.0.0", "-replace", module+"="+source)
	run(t, dir, "go", "build", "-mod=mod", "-trimpath", "-o", "importer", ".")
	wantText(t, "its output", run(t, dir, filepath.Join(dir, "importer")), "answers: [201 201], ledger: 1\n")
}
