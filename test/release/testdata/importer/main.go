// Command importer wraps a handler in the gateway, and sends it one write twice.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"

	"github.com/toolgw/toolgw/gateway"
)

func main() {
	var ledger atomic.Int32
	app := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		ledger.Add(1)
		w.WriteHeader(http.StatusCreated)
	})
	g, err := gateway.Open(context.Background(), gateway.Options{Handler: app})
	if err != nil {
		log.Fatal(err)
	}
	server := httptest.NewServer(g.Handler())
	var answers []int
	for range 2 {
		answer, err := http.Post(server.URL+"/refunds", "application/json", strings.NewReader(`{"amount":40}`))
		if err != nil {
			log.Fatal(err)
		}
		answers = append(answers, answer.StatusCode)
		_ = answer.Body.Close()
	}
	server.Close()
	if err := g.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("answers: %v, ledger: %d\n", answers, ledger.Load())
}
