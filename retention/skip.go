package retention

import (
	"context"
	"errors"
)

// The codes of `retention-skipped`.
const (
	CodeInvalid       = "RETENTION_MANIFEST_INVALID"
	CodeUnsupported   = "ERR_EBB_RETENTION_UNSUPPORTED"
	CodeStore         = "ERR_EBB_RETENTION_STORE"
	CodeFolder        = "ERR_EBB_RETENTION_FOLDER"
	CodeArchiveWrite  = "ERR_EBB_ARCHIVE_WRITE"
	CodeArchiveVerify = "ERR_EBB_ARCHIVE_VERIFY"
	CodeArchiveAudit  = "ERR_EBB_ARCHIVE_AUDIT"
)

// Skip says why a sweep left the rest of a channel or folder for the next one.
type Skip struct {
	// Skipped is one of the codes, or "" if nothing went wrong.
	Skipped string `json:"skipped,omitempty"`
	Cause   string `json:"cause,omitempty"`
}

type codedError struct {
	error
	code string
}

func (e codedError) Unwrap() error { return e.error }

// withCode gives err a code, unless it is nil or has one.
func withCode(code string, err error) error {
	if _, coded := errors.AsType[codedError](err); coded || err == nil {
		return err
	}
	return codedError{err, code}
}

// skip logs a coded error. Being told to stop is no fault.
func (s *sweep) skip(ctx context.Context, kind, name string, err error) Skip {
	coded, ok := errors.AsType[codedError](err)
	if !ok || (ctx.Err() != nil && errors.Is(err, ctx.Err())) {
		return Skip{}
	}
	s.Log.Warn("retention-skipped", kind, name, "code", coded.code, "error", err.Error())
	return Skip{Skipped: coded.code, Cause: err.Error()}
}
