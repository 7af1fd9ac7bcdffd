//go:build everyday

package everyday

import (
	"archive/zip"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/websocket"

	"github.com/toolgw/toolgw/test/rig"
)

// launch runs a shell command under a `toolgw run` with no config, in the site's folder. The site's URL is
// in $1. The machine trusts the site, and has the exceptions for loopback that most machines have.
func (s *site) launch(t *testing.T, run, script string) string {
	t.Helper()
	programs, err := filepath.Abs("clients")
	must(t, err)
	cmd := command(t, s.dir, rig.CommandBinary(), "run", "--run", run, "--dir", "store", "--", "sh", "-ec", script, "sh", s.URL)
	cmd.Env = append(cmd.Env, "CLIENTS="+programs, "SSL_CERT_FILE="+filepath.Join(s.dir, "site.pem"), "NO_PROXY=localhost,127.0.0.1", "no_proxy=localhost,127.0.0.1")
	var said bytes.Buffer
	cmd.Stderr = &said
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %s%s", err, out, &said)
	}
	return string(out)
}

func TestClientsResumeUnderRun(t *testing.T) {
	for _, c := range clients {
		if c.upstream != "" {
			continue
		}
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			s := c.startSite(t)
			first := s.launch(t, "r1", c.script)
			requests := s.requests.Load()
			rig.Equal(t, "the output of the second launch", s.launch(t, "r1", c.script), first)
			rig.Equal(t, "requests of the second launch", s.requests.Load()-requests, 0)
			rig.Equal(t, "writes", s.count(), 1)
		})
	}
}

func TestClientsReachAMountUnderRun(t *testing.T) {
	t.Parallel()
	tool := rig.NewTool(t, nil)
	g := rig.Start(t, rig.Config{URL: tool.URL, Top: "proxy: {others: deny}"})
	for i, script := range []string{
		`curl -sSf -H "Toolgw-Token: $TOOLGW_TOKEN" "$TOOLGW_URL/api/job" && curl -sSf "$1/job"`,
		`node -e 'for (const url of [process.env.TOOLGW_URL + "/api", process.argv[1]])
			if (!(await fetch(url + "/job", {headers: {"Toolgw-Token": process.env.TOOLGW_TOKEN}})).ok) process.exit(1)' "$1"`,
		`python -c 'import httpx, os, sys
for url in os.environ["TOOLGW_URL"] + "/api", sys.argv[1]: httpx.get(url + "/job", headers={"Toolgw-Token": os.environ["TOOLGW_TOKEN"]}).raise_for_status()' "$1"`,
	} {
		run := fmt.Sprint("r", i)
		g.Run("run", "--run", run, "--", "sh", "-ec", script, "sh", tool.URL)
		rig.Equal(t, "calls that the gateway saw of "+script, strings.Count(g.Run("calls", "list", "--run", run, "--json"), "\n"), 2)
	}
}

// wheel returns a Python package that is too large for its download to be kept.
func wheel(t *testing.T) []byte {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	noise := make([]byte, 20<<20)
	_, _ = rand.Read(noise)
	for name, content := range map[string]string{
		"shop/data.bin": string(noise), "shop/__init__.py": "", "shop-1.0.dist-info/RECORD": "",
		"shop-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1.0\n",
		"shop-1.0.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
	} {
		file, err := w.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		must(t, err)
		_, err = io.WriteString(file, content)
		must(t, err)
	}
	must(t, w.Close())
	return archive.Bytes()
}

func TestClientsDoOrdinaryWorkUnderRun(t *testing.T) {
	t.Run("pip installs a large package", func(t *testing.T) {
		t.Parallel()
		content, index := wheel(t), http.NewServeMux()
		index.HandleFunc("/simple/shop/", func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprintf(w, `<a href="/shop-1.0-py3-none-any.whl#sha256=%x">shop</a>`, sha256.Sum256(content))
		})
		index.HandleFunc("/shop-1.0-py3-none-any.whl", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(content) })
		s := client{start: func(*testing.T, string) (http.Handler, func() int) { return index, nil }}.startSite(t)
		for range 2 {
			s.launch(t, "r1", `rm -rf lib; pip --isolated install -q --no-cache-dir --disable-pip-version-check --index-url "$1/simple" --target lib shop; test -s lib/shop/data.bin`)
		}
	})
	t.Run("git clones a large repository twice", func(t *testing.T) {
		t.Parallel()
		s := client{start: startGit}.startSite(t)
		s.launch(t, "setup", `head -c 20000000 /dev/urandom > work/data; cd work; git add data
			git -c user.name=Agent -c user.email=agent@example.com commit -qm "Add data"; git push -q ../shop.git HEAD:refs/heads/main`)
		for range 2 {
			s.launch(t, "r1", `for copy in a b; do rm -rf $copy; git clone -q -b main "$1/shop.git" $copy; cmp $copy/data work/data; done`)
		}
	})
	t.Run("Node talks over a WebSocket", func(t *testing.T) {
		t.Parallel()
		s := &site{dir: t.TempDir()}
		s.serve(t, websocket.Server{Handler: func(socket *websocket.Conn) { _, _ = io.Copy(socket, socket); _ = socket.Close() }})
		echo := s.launch(t, "r1", `node -e 'const socket = new WebSocket(process.argv[1].replace("https", "wss"))
			socket.onopen = () => socket.send("hello"); socket.onerror = e => { throw e.error }
			socket.onmessage = e => { console.log(e.data); socket.close() }' "$1"`)
		rig.Equal(t, "the echo", echo, "hello\n")
		passed, err := command(t, s.dir, rig.CommandBinary(), "calls", "list", "--dir", "store").Output()
		must(t, err)
		rig.Equal(t, "it went through the gateway", strings.Contains(string(passed), "passed"), true)
	})
}
