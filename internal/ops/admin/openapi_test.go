package admin

import (
	"regexp"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/config"
	"github.com/toolgw/toolgw/internal/recovery"
)

// apiPath leaves out the console's pages.
var apiPath = regexp.MustCompile(`^/(v1/.*|healthz|readyz|metrics)$`)

func TestDescriptionHasExactlyTheRoutes(t *testing.T) {
	text, err := openAPI()
	if err != nil {
		t.Fatal(err)
	}
	var description struct {
		Paths map[string]map[string]jsontext.Value `json:"paths"`
	}
	if err := json.Unmarshal(text, &description); err != nil {
		t.Fatal(err)
	}
	described, toEcho := map[string]bool{}, strings.NewReplacer("{", ":", "}", "")
	for path, operations := range description.Paths {
		for method := range operations {
			described[strings.ToUpper(method)+" "+toEcho.Replace(path)] = true
		}
	}
	api, _ := New(Options{Config: &config.Config{}, Runs: &recovery.Runs{}})
	for _, route := range api.(*echo.Echo).Routes() {
		name := route.Method + " " + route.Path
		if !described[name] && route.Method != echo.RouteNotFound && apiPath.MatchString(route.Path) {
			t.Errorf("%s is not in openapi.yaml", name)
		}
		delete(described, name)
	}
	for name := range described {
		t.Errorf("%s is in openapi.yaml, but is no route", name)
	}
}
