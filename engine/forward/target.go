package forward

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"io/fs"
	"net"
	"net/http"
	"syscall"

	"ebb/engine/config"
)

// A Target takes audit entries.
type Target interface {
	// Send returns nil once the target has all the lines, and gives up when ctx
	// ends. After an error it gets them again. Only an *Error's text is shown.
	Send(ctx context.Context, lines [][]byte) error
}

// Open returns the Forwarder for one item of `forward:`. It fails only if TLS files cannot be read.
func Open(settings config.Forward, source Source, cursor Cursor, options Options) (*Forwarder, error) {
	var target Target
	var err error
	switch {
	case settings.File != nil:
		target = NewFile(settings.File.Path)
	case settings.Syslog != nil:
		target, err = NewSyslog(*settings.Syslog)
	default:
		target, err = NewWebhook(*settings.Webhook)
		options.Timeout = cmp.Or(options.Timeout, settings.Webhook.Timeout)
	}
	if err != nil {
		return nil, err
	}
	return New(settings.Name, source, cursor, target, options), nil
}

// An unacknowledged Target cannot know that what it sent was taken. Its cursor
// passes a batch only when check succeeds some time after Send did.
type unacknowledged interface {
	check() error
	connected() bool
	// takeUnread returns the first entry that a connection which has ended may not have delivered, or 0.
	takeUnread() uint64
}

// Each is a Target that takes one entry at a time, as a hook does. When it
// fails, the entries before that one are not sent again.
type Each func(ctx context.Context, line []byte) error

// Send implements Target.
func (each Each) Send(ctx context.Context, lines [][]byte) error {
	for i, line := range lines {
		err := ctx.Err()
		if err == nil {
			err = each(ctx, line)
		}
		if err != nil && i > 0 {
			return &partialError{err, i}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// partialError is the failure of a Send that got some lines through.
type partialError struct {
	error
	sent int
}

func (p *partialError) Unwrap() error { return p.error }

// Codes of failure.
const (
	CodeUnreachable  = "unreachable"
	CodeTimeout      = "timeout"
	CodeClosed       = "closed"
	CodeTLS          = "tls"
	CodeUnauthorized = "unauthorized"
	CodeRedirect     = "redirect"
	CodeTooLarge     = "too-large"
	CodeRejected     = "rejected"
	CodeFile         = "file"
	CodeSource       = "source"
	CodeCursor       = "cursor"
	CodeFailed       = "failed"
)

// An Error is a failure whose text is safe to log: it quotes no URL and no peer.
type Error struct{ Code, Message string }

func (e *Error) Error() string { return e.Message }

func classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return &Error{CodeFile, e.Error()}
	}
	if e, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return &Error{CodeTLS, e.Error() + "; check the host and tls.ca"}
	}
	op, _ := errors.AsType[*net.OpError](err)
	timeout, _ := errors.AsType[net.Error](err)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)), errors.Is(err, http.ErrSchemeMismatch):
		return &Error{CodeTLS, "the target does not speak TLS on this port"}
	case op != nil && op.Op == "remote error":
		return &Error{CodeTLS, op.Error() + "; check tls.cert and tls.key"}
	case op != nil && op.Op == "dial":
		return &Error{CodeUnreachable, op.Error()}
	case timeout != nil && timeout.Timeout(), errors.Is(err, context.Canceled):
		return &Error{CodeTimeout, "the target did not take the entries in time"}
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET), errors.Is(err, syscall.EPIPE):
		return &Error{CodeClosed, "the target closed the connection; check that both sides agree on TLS"}
	default:
		return &Error{CodeFailed, "the target did not take the entries"}
	}
}
