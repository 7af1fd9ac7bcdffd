package demo

import (
	"fmt"
	"net/http"
	"sync/atomic"
)

// completionsPath is where the model is asked, as in OpenAI's API.
const completionsPath = "/v1/chat/completions"

type message struct {
	Role    string `json:"role"`
	Content string `json:"content"`
}

type prompt struct {
	Model    string    `json:"model"`
	Messages []message `json:"messages"`
}

type completion struct {
	Choices []choice `json:"choices"`
}

type choice struct {
	Message message `json:"message"`
}

// model is a scripted language model that writes the note of a refund. Like a real one, it words
// the note differently when it is asked again.
type model struct {
	asked atomic.Int64
}

var notes = []string{"Parcel was lost", "For a lost parcel"}

func (m *model) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || r.URL.Path != completionsPath {
		http.NotFound(w, r)
		return
	}
	note := notes[int(m.asked.Add(1)-1)%len(notes)]
	reply(w, http.StatusOK, completion{[]choice{{message{Role: "assistant", Content: note}}}})
}

func (m *model) calls() string { return fmt.Sprint(m.asked.Load()) }
