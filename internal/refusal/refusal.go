// Package refusal is how Quad says no: with a stable code, the cause, and a way
// forward. A refusal crosses the API whole; any other error is a fault.
package refusal

import (
	"errors"
	"fmt"
)

// New returns a refusal whose message is formatted as by fmt.Sprintf.
func New(code Code, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Msg: fmt.Sprintf(format, args...)}
}

// WithHint sets the way forward, and returns r.
func (r *Refusal) WithHint(format string, args ...any) *Refusal {
	r.Hint = fmt.Sprintf(format, args...)
	return r
}

func (r *Refusal) Error() string {
	if r.Hint == "" {
		return r.Msg
	}
	return r.Msg + "; " + r.Hint
}

// From returns the refusal in err's chain, or else describes err as a fault.
func From(err error) *Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return r
	}
	return &Refusal{Code: Code_Internal, Msg: err.Error()}
}

// Is reports whether err is a refusal with that code.
func Is(err error, code Code) bool {
	r, ok := errors.AsType[*Refusal](err)
	return ok && r.Code == code
}
