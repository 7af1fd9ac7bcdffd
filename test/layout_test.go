package test

import (
	"bytes"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/go-cmp/cmp"
)

const layoutModule = "github.com/toolgw/toolgw/"

var updateAPI = flag.Bool("update", false, "rewrite api.txt")

type layoutLayer struct {
	name     string
	packages []string
	// peers lets the layer's packages import each other.
	peers bool
}

// layoutLayers go from top to bottom. A package may import only those below it.
var layoutLayers = []layoutLayer{
	{name: "test support", peers: true, packages: []string{"test", "test/rig", "test/crash", "test/storm", "test/upgrade", "internal/testutil/proptest", "internal/testutil/pipelinetest", "test/overload", "test/console", "test/idp", "bench", "policies", "internal/testutil/redistest", "internal/testutil/pgtest", "internal/testutil/daemon", "internal/audit/history/index/indextest", "internal/store/storetest"}},
	{name: "commands", packages: []string{"cmd/toolgw"}},
	{name: "demo", packages: []string{"internal/cli/demo", "internal/cli/drill", "internal/cli/launch", "internal/cli/owngateway"}},
	{name: "gateway", packages: []string{"gateway", "internal/cli/cases", "internal/cli/scaffold"}},
	{name: "console", packages: []string{"internal/ops/console"}},
	{name: "adapters", packages: []string{"internal/httptool", "internal/httptool/forward", "internal/mcp/proxy", "internal/ops/admin"}},
	{name: "mcp parts", peers: true, packages: []string{"internal/mcp/client", "internal/mcp/sse"}},
	{name: "recovery", packages: []string{"internal/recovery"}},
	{name: "pipeline", packages: []string{"internal/httpio", "internal/pipeline"}},
	{name: "features", packages: []string{
		"idempotency", "authz", "breaker", "internal/audit", "internal/pipeline/limit", "internal/pipeline/approval", "internal/pipeline/lock", "internal/audit/journal", "internal/ops/notify", "internal/mcp/pin", "internal/ops/traffic", "internal/upstream", "internal/ops/telemetry",
		"internal/recovery/resume", "internal/recovery/delivery", "internal/recovery/steps",
	}},
	{name: "base", peers: true, packages: []string{
		"internal/config", "internal/store/keyring", "internal/config/route", "internal/httpio/coding", "internal/httpio/boundary", "internal/httpio/spool", "internal/httpio/inprocess", "internal/config/secret", "internal/call",
		"internal/httptool/forward/ca", "internal/call/guess", "internal/call/model", "internal/call/forwarded", "internal/upstream/signin", "internal/share", "internal/egress", "internal/mcp/stdio", "internal/mcp/bridge", "internal/redact", "internal/store/jobs", "internal/store/loss", "internal/ops/logqueue", "internal/store/jsonout", "internal/mcp/protocol", "internal/config/expr", "internal/config/schema", "internal/config/textfile",
		"internal/audit/terms", "internal/audit/history", "internal/audit/history/index", "internal/audit/history/postgres", "internal/store/forecast",
		"internal/store", "internal/store/memory", "internal/store/embedded", "internal/store/redisstore", "internal/store/shared",
	}},
}

// layoutPackage is what `go list` says of a package. Imports leaves out those of tests.
type layoutPackage struct {
	ImportPath, Export string
	Standard           bool
	Imports            []string
}

func layoutList(t *testing.T, args ...string) (packages []layoutPackage) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", append([]string{"list", "-trimpath", "-json=ImportPath,Export,Standard,Imports"}, args...)...)
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // as in make build, whose compiled packages it can then use
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = "..", &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	for decoder := jsontext.NewDecoder(bytes.NewReader(out)); decoder.PeekKind() == '{'; {
		var p layoutPackage
		if err := json.UnmarshalDecode(decoder, &p); err != nil {
			t.Fatalf("reading go list: %v", err)
		}
		packages = append(packages, p)
	}
	if len(packages) == 0 {
		t.Fatal("go list found no package")
	}
	return packages
}

func layoutDepth(name string) int {
	return slices.IndexFunc(layoutLayers, func(l layoutLayer) bool { return slices.Contains(l.packages, name) })
}

// layoutFaults judges a list of packages that includes their dependencies.
func layoutFaults(packages []layoutPackage) (faults []string) {
	standard := map[string]bool{}
	for _, p := range packages {
		standard[p.ImportPath] = p.Standard
	}
	for _, p := range packages {
		name, ours := strings.CutPrefix(p.ImportPath, layoutModule)
		if !ours {
			continue
		}
		from := layoutDepth(name)
		if from < 0 {
			faults = append(faults, name+" is in no layer: add it to layoutLayers")
			continue
		}
		for _, path := range p.Imports {
			imported, ours := strings.CutPrefix(path, layoutModule)
			switch to := layoutDepth(imported); {
			case name == "internal/call" && !standard[path]:
				faults = append(faults, fmt.Sprintf("%s imports %s, which is not in the standard library", name, imported))
			case !ours || to < 0:
			case to < from:
				faults = append(faults, fmt.Sprintf("%s imports %s, from the %s layer above it", name, imported, layoutLayers[to].name))
			case to == from && !layoutLayers[to].peers:
				faults = append(faults, fmt.Sprintf("%s imports %s, from its own layer", name, imported))
			}
		}
	}
	return faults
}

func TestLayout(t *testing.T) {
	t.Parallel()
	for _, fault := range layoutFaults(layoutList(t, "-deps", "./...")) {
		t.Error(fault)
	}
}

func TestLayoutFindsEachKindOfFault(t *testing.T) {
	t.Parallel()
	const m = layoutModule
	got := layoutFaults([]layoutPackage{
		{ImportPath: "fmt", Standard: true},
		{ImportPath: m + "authz", Imports: []string{m + "gateway", m + "breaker", m + "internal/store"}},
		{ImportPath: m + "internal/call", Imports: []string{"fmt", "example.com/lib", m + "internal/config/secret"}},
		{ImportPath: m + "internal/stray"},
	})
	want := []string{
		"authz imports gateway, from the gateway layer above it",
		"authz imports breaker, from its own layer",
		"internal/call imports example.com/lib, which is not in the standard library",
		"internal/call imports internal/config/secret, which is not in the standard library",
		"internal/stray is in no layer: add it to layoutLayers",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// TestAPI makes every change to the supported Go API a change to api.txt.
func TestAPI(t *testing.T) {
	t.Parallel()
	const file = "../api.txt"
	got := []string{"# The supported Go API. Rewrite it with: go test ./test -run TestAPI -update"}
	p := apiPackage(t)
	got = append(got, "", "package "+p.Path())
	for _, name := range p.Scope().Names() {
		if object := p.Scope().Lookup(name); object.Exported() {
			got = append(got, apiLines(object)...)
		}
	}
	if *updateAPI {
		if err := os.WriteFile(file, []byte(strings.Join(got, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	kept, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	want := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(kept), "\r", "")), "\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the exported API changed (-api.txt +code):\n%s\nIf that is meant, run: go test ./test -run TestAPI -update", diff)
	}
}

// apiPackage loads package gateway, which is the whole of the supported Go API.
func apiPackage(t *testing.T) *types.Package {
	t.Helper()
	const path = layoutModule + "gateway"
	exports := map[string]string{}
	for _, p := range layoutList(t, "-export", "-deps", path) {
		exports[p.ImportPath] = p.Export
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	p, err := loader.Import(path)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// apiLines describes a name, and for a type its exported fields and methods.
func apiLines(object types.Object) []string {
	short := func(p *types.Package) string {
		if p == object.Pkg() {
			return ""
		}
		return p.Name()
	}
	if function, ok := object.(*types.Func); ok {
		return []string{apiFunc(function, short)}
	}
	lines := []string{types.ObjectString(object, short)}
	if constant, ok := object.(*types.Const); ok {
		lines[0] += " = " + constant.Val().ExactString()
	}
	if _, ok := object.(*types.TypeName); !ok {
		return lines
	}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		lines[0] = "type " + types.TypeString(object.Type(), short) + " struct"
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() || field.Embedded() {
				lines = append(lines, "\t"+strings.TrimSpace(types.ObjectString(field, short)+" "+fields.Tag(i)))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(object.Type())).Methods() {
		if function, ok := method.Obj().(*types.Func); ok && function.Exported() {
			lines = append(lines, "\t"+apiFunc(function, short))
		}
	}
	return lines
}

// apiFunc leaves out the names of results: the compiler makes some of them up.
func apiFunc(function *types.Func, short types.Qualifier) string {
	results := function.Signature().Results()
	var unnamed []*types.Var
	for result := range results.Variables() {
		unnamed = append(unnamed, types.NewParam(token.NoPos, nil, "", result.Type()))
	}
	text := types.ObjectString(function, short)
	if results.Len() == 0 || results.At(0).Name() == "" {
		return text
	}
	list := types.TypeString(types.NewTuple(unnamed...), short)
	if len(unnamed) == 1 {
		list = types.TypeString(unnamed[0].Type(), short)
	}
	return strings.TrimSuffix(text, types.TypeString(results, short)) + list
}
