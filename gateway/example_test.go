package gateway_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/gateway"
)

// The gateway wraps any http.Handler. A retry gets the first answer, and does not reach it.
func Example_middleware() {
	dir, remove := scratchDir()
	defer remove()
	refunds := 0
	mux := http.NewServeMux()
	mux.HandleFunc("POST /orders/{order}/refunds", func(w http.ResponseWriter, r *http.Request) {
		refunds++
		_, _ = fmt.Fprintf(w, "refund %d of order %s", refunds, r.PathValue("order"))
	})

	g, err := gateway.Open(context.Background(), gateway.Options{Handler: mux, Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close() }()
	handler := g.Handler() // serve this in place of mux

	askForRefund(handler)
	askForRefund(handler)
	// Output:
	// 200 replayed=false refund 1 of order 17
	// 200 replayed=true refund 1 of order 17
}

// An Echo app is an http.Handler, so it is wrapped whole, with its own middleware.
func Example_echo() {
	dir, remove := scratchDir()
	defer remove()
	refunds := 0
	app := echo.New()
	app.POST("/orders/:order/refunds", func(c echo.Context) error {
		refunds++
		return c.JSON(http.StatusCreated, map[string]int{"refund": refunds})
	})

	g, err := gateway.Open(context.Background(), gateway.Options{Handler: app, Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = g.Close() }()
	handler := g.Handler() // serve this in place of app.Start

	askForRefund(handler)
	askForRefund(handler)
	// Output:
	// 201 replayed=false {"refund":1}
	// 201 replayed=true {"refund":1}
}

func askForRefund(handler http.Handler) {
	request := httptest.NewRequest(http.MethodPost, "/orders/17/refunds", strings.NewReader(`{"amount":40}`))
	request.Header.Set("Content-Type", "application/json")
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, request)
	fmt.Printf("%d replayed=%t %s\n", answer.Code, answer.Header().Get("Idempotent-Replayed") == "true", strings.TrimSpace(answer.Body.String()))
}

func scratchDir() (dir string, remove func()) {
	dir, err := os.MkdirTemp("", "toolgw-example")
	if err != nil {
		log.Fatal(err)
	}
	return dir, func() { _ = os.RemoveAll(dir) }
}
