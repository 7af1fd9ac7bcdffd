package httptool

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func marked(from io.Reader) io.Reader {
	return &eventStream{ReadCloser: io.NopCloser(from), rewrite: func(link string) string { return "<" + link + ">" }}
}

func TestOnlyEndpointEventsAreRewritten(t *testing.T) {
	for _, want := range []string{
		"event: endpoint\ndata: </m?s=1>\n\nevent: message\ndata: /m\n\n",
		": hello\r\n\r\nid: 1\r\nevent:endpoint\r\nretry: 5\r\ndata:<?s=1>\r\n\r\n",
		"data: <http://tool/m>\revent: endpoint\r\r",
		"event: endpoint\n\ndata: /m\n\n",
		"data: /m\n\nevent: endpoint\n\n",
		"event: endpoint\ndata: {\"up\":true}\n\n",
		"event: endpoints\ndata: /m\n\n",
		"data: event: endpoint\ndata: /m\n\n",
		"event: endpoint\n" + strings.Repeat(":\n", maxEndpointEvent/4) + "data: </m>\n\n",
		"event: endpoint\n" + strings.Repeat(":\n", maxEndpointEvent/2) + "data: /m\n\n",
		"data: /" + strings.Repeat("x", maxEndpointEvent) + "\n\nevent: endp",
	} {
		stream := strings.NewReplacer("<", "", ">", "").Replace(want)
		for _, from := range []io.Reader{strings.NewReader(stream), iotest.OneByteReader(strings.NewReader(stream))} {
			if got, err := io.ReadAll(marked(from)); string(got) != want || err != nil {
				t.Errorf("got %.100q and %v, want %.100q", got, err, want)
			}
		}
	}
}

func TestOtherEventsAreNotHeldBack(t *testing.T) {
	for _, start := range []string{`data: {"half`, "event: message\n", ":\n", "data: /path\n\n"} {
		rest, got := strings.NewReader("more"), make([]byte, 100)
		n, err := marked(io.MultiReader(strings.NewReader(start), rest)).Read(got)
		if string(got[:n]) != start || err != nil || rest.Len() == 0 {
			t.Errorf("got %q and %v, want %q at once", got[:n], err, start)
		}
	}
}
