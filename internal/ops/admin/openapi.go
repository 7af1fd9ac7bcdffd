package admin

import (
	_ "embed" // for the description
	"net/http"
	"sync"

	"github.com/goccy/go-yaml"
	"github.com/labstack/echo/v4"
)

var (
	//go:embed openapi.yaml
	openAPIPaths string
	//go:embed openapi_components.yaml
	openAPIComponents string
)

// openAPI returns the description of the admin API, as JSON.
var openAPI = sync.OnceValues(func() ([]byte, error) { return yaml.YAMLToJSON([]byte(openAPIPaths + openAPIComponents)) })

func serveOpenAPI(c echo.Context) error {
	description, err := openAPI()
	if err != nil {
		return err
	}
	return c.Blob(http.StatusOK, echo.MIMEApplicationJSON, description)
}
