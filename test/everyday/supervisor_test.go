//go:build everyday

package everyday

import (
	"fmt"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// supervisorConfig has a program for each sequence, whose log shows how often it started.
const supervisorConfig = `
[supervisord]
nodaemon = true
childlogdir = .
[inet_http_server]
port = %s
[rpcinterface:supervisor]
supervisor.rpcinterface_factory = supervisor.rpcinterface:make_main_rpcinterface
[program:work0]
command = sh -c "echo started; exec sleep 300"
autostart = false
[program:work1]
command = sh -c "echo started; exec sleep 300"
autostart = false
`

var unsteadyMember = regexp.MustCompile(`(?s)<member>\s*<name>(start|stop|now|pid|description|\w*logfile)</name>.*?</member>|\n`)

func startSupervisor(t *testing.T) httpService {
	dir, address := t.TempDir(), freeAddress(t)
	writeFile(t, filepath.Join(dir, "supervisord.conf"), fmt.Sprintf(supervisorConfig, address))
	serve(t, command(t, dir, "supervisord", "--configuration", "supervisord.conf"), address)
	return httpService{
		url: "http://" + address, header: http.Header{"Content-Type": {"text/xml"}},
		normalize: func(body string) string { return unsteadyMember.ReplaceAllString(body, "") },
	}
}

// control calls an XML-RPC method on the sequence's program.
func control(c *httpClient, method string, numbers ...int) {
	var params strings.Builder
	fmt.Fprintf(&params, "<param><value><string>%s</string></value></param>", c.name)
	for _, n := range numbers {
		fmt.Fprintf(&params, "<param><value><int>%d</int></value></param>", n)
	}
	c.post("/RPC2", `<?xml version="1.0"?><methodCall><methodName>supervisor.`+method+"</methodName><params>"+params.String()+"</params></methodCall>")
}

func TestSupervisor(t *testing.T) {
	state := func(c *httpClient) {
		control(c, "getProcessInfo")
		control(c, "readProcessStdoutLog", 0, 0)
	}
	runHTTP(t, startSupervisor, []httpSequence{
		{name: "start, stop and start a process", state: state, perform: func(c *httpClient) {
			for _, method := range []string{"startProcess", "stopProcess", "startProcess"} {
				control(c, method)
				control(c, "getProcessInfo")
			}
		}},
		{name: "clear the log before each run", state: state, perform: func(c *httpClient) {
			for range 2 {
				control(c, "clearProcessLogs")
				control(c, "startProcess")
				control(c, "stopProcess")
				control(c, "readProcessStdoutLog", 0, 0)
			}
		}},
	})
}
