package upstream

import "errors"

// notSentError marks a failure that came before the upstream could see the request.
type notSentError struct{ error }

func (e notSentError) Unwrap() error { return e.error }

// NotSent marks err as a failure that came before the upstream could see the request.
//
// This mark alone lets the gateway send a write again. It is safe only when no byte of the
// request was written, or when the upstream provably refused the connection: a write to a
// socket that failed may still have got through. An error without the mark counts as sent.
func NotSent(err error) error {
	if err == nil || IsNotSent(err) {
		return err
	}
	return notSentError{err}
}

// IsNotSent reports whether err has the mark of NotSent.
func IsNotSent(err error) bool {
	_, marked := errors.AsType[notSentError](err)
	return marked
}

// AfterSending removes the mark of NotSent. It is for the failure of a follow-up request,
// such as a resend or the resuming of a stream, when the call itself has already gone out.
func AfterSending(err error) error {
	if marked, ok := errors.AsType[notSentError](err); ok {
		return marked.error
	}
	return err
}
