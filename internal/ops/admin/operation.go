package admin

import (
	"context"
	"strings"

	"github.com/labstack/echo/v4"

	"github.com/toolgw/toolgw/internal/audit"
	"github.com/toolgw/toolgw/internal/redact"
	"github.com/toolgw/toolgw/internal/store"
)

// maxText is how many bytes of an operation's target, or of the cause of its refusal, the audit log keeps.
const maxText = 1 << 10

// recorder writes what operators do into the audit log.
type recorder struct {
	audit    *audit.Log
	redactor *redact.Redactor
}

// operation describes what the request's operator is asking for. It records nothing yet.
func (r recorder) operation(c echo.Context, command, target, reason string) operation {
	return operation{recorder: r, operator: operatorOf(c).Name, command: command, target: target, subject: target, reason: r.keptReason(c, reason)}
}

// clean masks the secrets in a text, and cuts it to maxText.
func (r recorder) clean(text string) string {
	text = r.redactor.Text(text)
	return strings.ToValidUTF8(text[:min(len(text), maxText)], "")
}

// operation is one thing that an operator asks for, such as the command "revoke" with the
// target "agent bot".
type operation struct {
	recorder                          recorder
	operator, command, target, reason string
	// subject is as in audit.Operation. It puts the operation in the case file of a run.
	subject string
	// launched is set for the start and the end of a launch.
	launched *audit.Launched
}

// commit stores the operation's audit record and, in the same batch, the writes that carry
// it out. It is an idempotency.Commit.
func (o operation) commit(ctx context.Context, with ...store.Write) ([]store.Result, error) {
	return o.record(ctx, "", with...)
}

// do records the operation and then carries it out, even if the operator hangs up.
func (o operation) do(ctx context.Context, action func(context.Context) error) error {
	detached := context.WithoutCancel(ctx)
	if _, err := o.commit(detached); err != nil {
		return err
	}
	if err := action(detached); err != nil {
		return o.refuse(ctx, err)
	}
	return nil
}

// refuse records err as the reason why the operation was not carried out, and returns err.
func (o operation) refuse(ctx context.Context, err error) error {
	_, _ = o.record(ctx, o.recorder.clean(err.Error())) // it is refused even if that cannot be recorded
	return err
}

func (o operation) record(ctx context.Context, refused string, with ...store.Write) ([]store.Result, error) {
	// While the store is down, the audit log queues what it is given. It would then apply
	// the writes long after the operator was told that they had failed, so give it nothing.
	if err := o.recorder.audit.Err(); err != nil {
		return nil, err
	}
	return o.recorder.audit.Append(ctx, o.entry(refused), with...)
}

// refuseStranger is refuse for a request that has no operator's token.
func (o operation) refuseStranger(ctx context.Context, err error) error {
	_, _ = o.recorder.audit.AppendRefusal(ctx, audit.Refusal{Record: o.entry(err.Error()), NoAccess: true})
	return err
}

func (o operation) entry(refused string) audit.Record {
	return audit.Operation{
		Operator: o.operator, Command: o.command, Target: o.recorder.clean(o.target), Reason: o.reason, Refused: refused, Subject: o.subject,
		Launched: o.launched,
	}.Record()
}
