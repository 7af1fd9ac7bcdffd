package console

import (
	"bytes"
	"html/template"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/toolgw/toolgw/internal/httpio"
	"github.com/toolgw/toolgw/internal/ops/admin"
)

// writeSize is how many bytes are sent to a browser at a time.
const writeSize = 64 << 10

// templates returns the parsed templates, with their line breaks removed. Any control character
// in a page has then come from data, so the whole page can be passed through visible.
var templates = sync.OnceValue(func() *template.Template {
	all, breaks := template.New("").Funcs(functions), regexp.MustCompile(`\s*\n\s*`)
	names, _ := fs.Glob(files, "templates/*.html") // the pattern is valid
	for _, name := range names {
		text, _ := files.ReadFile(name) // it is embedded
		template.Must(all.Parse(breaks.ReplaceAllString(string(text), " ")))
	}
	return all
})

// view is what a template is given.
type view[T any] struct {
	frame
	Page T
}

// show answers with a page in its complete frame.
func show[T any](v *visit, name string, f frame, page T) error {
	f, err := v.completeFrame(f)
	if err != nil {
		return err
	}
	render(v, http.StatusOK, name, f, page)
	return nil
}

type problemPage struct {
	Detail string
	// Back is the page of the form that failed, if one did.
	Back string
}

// fail answers with a page that shows an error. Its title says what came of a form.
func (v *visit) fail(err error) {
	problem := admin.Explain(err, v.console.redactor)
	title, page := problem.Title, problemPage{Detail: problem.Detail}
	if v.r.Method == http.MethodPost {
		page.Back = browser{}.destination(pageOfForm(v))
		switch {
		case problem.Status < http.StatusInternalServerError:
			title = "That was refused"
		case v.client == nil: // the API was never asked
			title = "Nothing was changed"
		default:
			title = "That may or may not have been done"
		}
	}
	render(v, problem.Status, "problem", v.partialFrame(frame{Title: title}), page)
}

// failedSearchPage is a list's page with its search box, and an error in place of the list.
type failedSearchPage struct{ Search, Detail string }

// failSearch is fail for a search. It keeps the box and what was typed, so that the operator can correct it.
// list names the page's template.
func failSearch(v *visit, list string, f frame, search string, err error) error {
	problem := admin.Explain(err, v.console.redactor)
	if problem.Status == http.StatusForbidden { // no other search would help
		return err
	}
	render(v, problem.Status, list+"-failed", v.partialFrame(f), failedSearchPage{search, problem.Detail})
	return nil
}

func render[T any](v *visit, status int, name string, f frame, page T) {
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	text := execute(name, view[T]{f, page})
	v.w.WriteHeader(status)
	v.write(text)
}

// execute renders a template. It panics if the template has a bug, which no input can cause.
func execute[T any](name string, data T) []byte {
	var text bytes.Buffer
	if err := templates().ExecuteTemplate(&text, name, data); err != nil {
		panic(err)
	}
	return isolate(visible(text.Bytes()))
}

// write sends text to the browser at once. It ignores errors, because the request's context
// ends anyway when the browser leaves.
func (v *visit) write(text []byte) {
	out := http.NewResponseController(v.w)
	// Each part has a deadline of its own, so that a large page gets through a slow connection.
	for part := range slices.Chunk(text, writeSize) {
		_ = out.SetWriteDeadline(time.Now().Add(httpio.WriteTime))
		_, _ = v.w.Write(part)
	}
	_ = out.Flush()
}
