package httptool

import (
	"bytes"
	"encoding/xml"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"golang.org/x/net/html/charset"

	"github.com/toolgw/toolgw/internal/call"
	"github.com/toolgw/toolgw/internal/httpio"
)

const (
	// maxXMLDepth bounds the nesting of a request whose operation is read.
	maxXMLDepth = 64
	// The parser keeps a table of attributes, and xmlRequest one of texts. So of a request with more than
	// maxXMLParts tags and attributes only the first xmlStart bytes are read, which makes it unclear.
	maxXMLParts = 200_000
	xmlStart    = 64 << 10
)

// xmlRequest is what an XML-RPC or SOAP request says.
type xmlRequest struct {
	root string
	// name is the methodName, or that of the first element in the Body.
	name string
	// texts holds the text values: for XML-RPC by their parameter's position, and for SOAP by
	// their element's name.
	texts  map[string][]string
	params int
}

// xmlOperation reads an XML-RPC or SOAP request.
func xmlOperation(c *call.Call) call.Operation {
	if !strings.Contains(httpio.MediaType(c.Header), "xml") {
		return call.Operation{}
	}
	r, err := readXML(c.Body.Bytes)
	operation := call.Operation{Names: []string{r.name}, Unclear: err != nil}
	switch r.root {
	case "methodCall":
		operation.Protocol, operation.When = call.XMLRPC, "body.matches("+strconv.Quote(`^(<\?[^>]*>)?\s*<methodCall>\s*<methodName>`+regexp.QuoteMeta(r.name)+"<")+")"
	case "Envelope":
		operation.Protocol = call.SOAP
		if header := c.Header.Get("Soapaction"); soapAction(c.Header) != "" && header != "" {
			operation.Header, operation.When = "Soapaction", `headers[?"soapaction"].orValue("") == `+strconv.Quote(header)
		}
		if action := soapAction(c.Header); action != "" && !strings.HasPrefix(r.name, action) {
			operation.Names = append(operation.Names, action) // servers differ on which of the two counts
		}
	default:
		return call.Operation{}
	}
	operation.Names = slices.DeleteFunc(operation.Names, func(name string) bool { return name == "" })
	operation.Args, _ = json.Marshal(r.texts, json.Deterministic(true), httpio.Lenient) // strings only
	return operation
}

func readXML(body []byte) (xmlRequest, error) {
	if bytes.Count(body, []byte("<"))+bytes.Count(body, []byte("=")) > maxXMLParts {
		body = body[:xmlStart]
	}
	r, decoder := xmlRequest{texts: map[string][]string{}}, xml.NewDecoder(bytes.NewReader(body))
	decoder.CharsetReader = charset.NewReaderLabel
	var open []string
	for {
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return r, nil
		}
		if err != nil {
			return r, err
		}
		switch token := token.(type) {
		case xml.StartElement:
			open = append(open, token.Name.Local)
			if len(open) > maxXMLDepth {
				return r, httpio.ErrTooDeep
			}
			r.enter(open)
			if r.root != "methodCall" && r.root != "Envelope" {
				return r, nil
			}
		case xml.EndElement:
			open = open[:len(open)-1]
		case xml.CharData:
			if text := strings.TrimSpace(string(token)); text != "" && len(open) > 1 {
				r.read(open, text)
			}
		}
	}
}

// enter notes an element that has just begun. open lists the open elements, outermost first.
func (r *xmlRequest) enter(open []string) {
	switch last := open[len(open)-1]; {
	case len(open) == 1:
		r.root = last
	case len(open) == 3 && open[1] == "params":
		r.params++
	case len(open) == 3 && open[1] == "Body" && r.name == "":
		r.name = last
	}
}

func (r *xmlRequest) read(open []string, text string) {
	key := open[len(open)-1]
	switch open[1] {
	case "methodName":
		r.name += text
	case "params":
		key = strconv.Itoa(r.params)
		fallthrough
	case "Body":
		r.texts[key] = append(r.texts[key], text)
	}
}
