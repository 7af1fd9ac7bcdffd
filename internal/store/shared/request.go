package shared

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/toolgw/toolgw/internal/store"
)

// method names a method of store.Store.
type method string

const (
	get     method = "Get"
	commit  method = "Commit"
	list    method = "Range"
	read    method = "Read"
	entries method = "Entries"
	trim    method = "Trim"
	ping    method = "Ping"
	accept  method = "Accept"
)

// request is a method with its arguments.
type request struct {
	Method method
	// Name is that of an index or a log.
	Name   string
	Keys   []string
	Batch  store.Batch
	Page   store.Page
	Span   store.Span
	At     []store.Position
	Before store.Position
	Loss   store.Loss
}

// reply has a method's results, and the state of the store after it.
type reply struct {
	Records []store.Record
	Results []store.Result
	Members []store.Member
	Entries []store.Entry
	Now     time.Time
	Loss    store.Loss
	// Error and Full carry an error across the socket.
	Error string
	Full  bool
}

func (q request) applyTo(ctx context.Context, s store.Store) (r reply, err error) {
	switch q.Method {
	case get:
		r.Records, err = s.Get(ctx, q.Keys...)
	case commit:
		r.Results, err = s.Commit(ctx, q.Batch)
	case list:
		r.Members, err = s.Range(ctx, q.Name, q.Page)
	case read:
		r.Entries, err = s.Read(ctx, q.Name, q.Span)
	case entries:
		r.Entries, err = s.Entries(ctx, q.Name, q.At...)
	case trim:
		err = s.Trim(ctx, q.Name, q.Before)
	case ping:
		err = s.Ping(ctx)
	case accept:
		err = s.Accept(ctx, q.Loss)
	default:
		err = fmt.Errorf("the store's host does not know the method %q", q.Method)
	}
	r.Now, r.Loss = s.Now(), s.Loss()
	return r, err
}

func (r reply) err() error {
	switch {
	case r.Full:
		return fmt.Errorf("%w: %s", store.ErrFull, r.Error)
	case r.Error != "":
		return errors.New(r.Error)
	default:
		return nil
	}
}
