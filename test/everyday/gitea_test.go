//go:build everyday

package everyday

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const giteaConfig = `
RUN_USER = %[1]s
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = %[2]t
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %[3]s
ROOT_URL = http://127.0.0.1:%[3]s/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
`

func startGitea(t *testing.T) httpService {
	dir, address := t.TempDir(), freeAddress(t)
	me, err := user.Current()
	must(t, err)
	config := filepath.Join(dir, "app.ini")
	writeFile(t, config, fmt.Sprintf(giteaConfig, me.Username, me.Uid == "0", strings.TrimPrefix(address, "127.0.0.1:")))
	args := func(line string) []string {
		return append([]string{"--work-path", dir, "--config", config}, strings.Fields(line)...)
	}
	var out []byte
	for _, line := range []string{"migrate", "admin user create --username ann --email ann@example.com --random-password --must-change-password=false --access-token"} {
		if out, err = command(t, dir, "gitea", args(line)...).CombinedOutput(); err != nil {
			t.Fatalf("gitea %s: %v\n%s", line, err, out)
		}
	}
	serve(t, command(t, dir, "gitea", args("web")...), address)
	return httpService{
		url:    "http://" + address,
		header: http.Header{"Content-Type": {"application/json"}, "Authorization": {"token " + regexp.MustCompile(`[0-9a-f]{40}`).FindString(string(out))}},
		// Every answer includes its user and its repository, so those are removed too.
		normalize: without(`id|.*_at|created|date|timestamp|last_.*|(.*_)?url|_links|sha|size|user|owner|creator|author|committer|repository`),
	}
}

func repoOf(c *httpClient) string { return "/api/v1/repos/ann/" + c.name }

func newRepo(c *httpClient) string {
	c.post("/api/v1/user/repos", fmt.Sprintf(`{"name":%q,"auto_init":true,"default_branch":"main"}`, c.name))
	return repoOf(c)
}

func newIssue(c *httpClient) string {
	repo := newRepo(c)
	return repo + "/issues/" + field(c.post(repo+"/issues", `{"title":"The build is red"}`), "/number")
}

// reading returns a sequence's state function, which reads paths below its repository.
func reading(paths ...string) func(*httpClient) {
	return func(c *httpClient) {
		for _, path := range paths {
			c.get(repoOf(c) + path)
		}
	}
}

const commits = "/commits?stat=false&verification=false&files=false"

func TestGitea(t *testing.T) {
	runHTTP(t, startGitea, []httpSequence{
		{name: "add, remove and add a label", doubles: true, state: reading("/labels", "/issues/1/labels"), perform: func(c *httpClient) {
			issue := newIssue(c)
			label := field(c.post(repoOf(c)+"/labels", `{"name":"bug","color":"#ee0701"}`), "/id")
			c.post(issue+"/labels", `{"labels":[`+label+`]}`)
			c.call("DELETE", issue+"/labels/"+label, "")
			c.post(issue+"/labels", `{"labels":[`+label+`]}`)
		}},
		{name: "close, reopen and close an issue", doubles: true, state: reading("/issues?state=all"), perform: func(c *httpClient) {
			issue := newIssue(c)
			for _, state := range []string{"closed", "open", "closed"} {
				c.call("PATCH", issue, `{"state":"`+state+`"}`)
			}
		}},
		{name: "create, delete and create a repository", state: reading("", commits), perform: func(c *httpClient) {
			c.call("DELETE", newRepo(c), "")
			c.get(newRepo(c))
		}},
		{name: "create, delete and create a comment", doubles: true, state: reading("/issues/comments"), perform: func(c *httpClient) {
			issue := newIssue(c)
			comment := field(c.post(issue+"/comments", `{"body":"I am on it."}`), "/id")
			c.call("DELETE", repoOf(c)+"/issues/comments/"+comment, "")
			c.post(issue+"/comments", `{"body":"I am on it."}`)
		}},
		{name: "create, delete and create a branch", state: reading("/branches/fix"), perform: func(c *httpClient) {
			repo := newRepo(c)
			c.post(repo+"/branches", `{"new_branch_name":"fix","old_ref_name":"main"}`)
			c.call("DELETE", repo+"/branches/fix", "")
			c.post(repo+"/branches", `{"new_branch_name":"fix","old_ref_name":"main"}`)
		}},
		{name: "a commit status goes back", doubles: true, state: reading("/commits/main/statuses?sort=leastindex"), perform: func(c *httpClient) {
			repo := newRepo(c)
			sha := field(c.get(repo+"/branches/main"), "/commit/id")
			for _, state := range []string{"pending", "failure", "pending", "success"} {
				c.post(repo+"/statuses/"+sha, `{"context":"ci","state":"`+state+`"}`)
				c.get(repo + "/commits/main/status")
			}
		}},
		{name: "pin, unpin and pin an issue", state: reading("/issues/pinned"), perform: func(c *httpClient) {
			issue := newIssue(c)
			for _, method := range []string{"POST", "DELETE", "POST"} {
				c.call(method, issue+"/pin", "")
			}
		}},
		{name: "page by Link", doubles: true, state: reading("/issues"), perform: pageByLink},
		{name: "read, edit and write a file, and undo it", state: reading("/raw/README.md", commits), perform: func(c *httpClient) {
			file := newRepo(c) + "/contents/README.md"
			const footer = "\n********************\n**Status:** ready\n"
			for _, add := range []string{footer, "", footer} {
				read := c.get(file)
				text, _ := base64.StdEncoding.DecodeString(field(read, "/content")) // a failed read is already noted
				edited := base64.StdEncoding.EncodeToString([]byte(strings.TrimSuffix(string(text), footer) + add))
				c.call("PUT", file, fmt.Sprintf(`{"content":%q,"sha":%q,"message":"Update the status"}`, edited, field(read, "/sha")))
			}
		}},
		{name: "git clone, push and pull", state: reading("/raw/notes.txt", commits), perform: pushAndPull},
	})
}

var nextLink = regexp.MustCompile(`<([^>]+)>; rel="next"`)

func pageByLink(c *httpClient) {
	repo := newRepo(c)
	for i := range 5 {
		c.post(repo+"/issues", fmt.Sprintf(`{"title":"Task %d"}`, i))
	}
	reply := c.get(repo + "/issues?limit=2")
	for range 2 {
		var next string
		if link := nextLink.FindStringSubmatch(reply.Header.Get("Link")); link != nil {
			next = link[1]
		}
		page, onRoute := strings.CutPrefix(next, c.base)
		c.steps = append(c.steps, step{request: "the next page", answer: page, failed: !onRoute})
		if !onRoute {
			return
		}
		reply = c.get(page)
	}
}

// pushAndPull has one working copy follow another's commits.
func pushAndPull(c *httpClient) {
	newRepo(c)
	dir, remote := c.t.TempDir(), c.base+"/ann/"+c.name+".git"
	git := func(args ...string) {
		settings := []string{"-c", "user.name=Ann", "-c", "user.email=ann@example.com", "-c", "http.extraHeader=Authorization: " + c.service.header.Get("Authorization")}
		out, err := command(c.t, dir, "git", append(settings, args...)...).CombinedOutput()
		if err != nil {
			out, err = command(c.t, dir, "git", append(settings, args...)...).CombinedOutput()
		}
		c.steps = append(c.steps, step{request: "git " + strings.Join(args, " "), answer: fmt.Sprintf("%q %v", out, err), failed: err != nil})
	}
	git("clone", "-q", remote, "writer")
	git("clone", "-q", remote, "reader")
	for _, note := range []string{"first", "second"} {
		git("-C", "reader", "pull", "-q", "--ff-only")
		must(c.t, os.MkdirAll(filepath.Join(dir, "writer"), 0o700)) // in case the clone failed
		writeFile(c.t, filepath.Join(dir, "writer", "notes.txt"), note)
		git("-C", "writer", "add", "notes.txt")
		git("-C", "writer", "commit", "-q", "-m", "Write the "+note+" note")
		c.loseNextAnswer()
		git("-C", "writer", "push", "-q")
		git("-C", "reader", "pull", "-q", "--ff-only")
		git("-C", "reader", "log", "--format=%s")
	}
}
