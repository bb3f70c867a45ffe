package receive

import (
	"context"
	"errors"

	"ebb/engine/access"
	"ebb/engine/connector"
	"ebb/engine/fault"
)

// Write is what a put or a patch expects of its record.
type Write struct {
	Key string
	// Base, if not 0, is the version that a patch was applied to.
	Base uint64
	// Release is set by a patch that nulls the hold field, which leaves no trace in the result.
	Release bool
}

// ErrMoved means that a record changed between being read and being patched.
var ErrMoved = errors.New("the record changed meanwhile")

func (w *Write) check(a *arrival) error {
	if w == nil {
		return nil
	}
	a.HoldSaid = a.HoldSaid || w.Release
	if a.Secret.Key != w.Key {
		return fault.Errorf(fault.Usage, fault.CodeBadRecord, "the record's key field differs from the key in the path").
			WithHint("make them the same")
	}
	return nil
}

// Write stores one version of a record, and returns its id.
func (box *Inbox) Write(ctx context.Context, caller access.Caller, body []byte, w Write) (uint64, error) {
	if limit := box.Settings.Current().Limits.MaxMessage; int64(len(body)) > limit {
		return 0, fault.Errorf(fault.TooLarge, fault.CodeTooLarge, "the record is over the limit of %d bytes", limit).
			WithHint("raise limits.maxMessage")
	}
	r, err := box.receive(ctx, intake{
		Batch: connector.Batch{Messages: [][]byte{body}, Strict: true}, caller: caller, write: &w,
	})
	if err != nil {
		return 0, err
	}
	if a := &r.arrivals[0]; a.Failure.Code == fault.CodeRejected && a.Secret.Key == "" {
		return 0, fault.Errorf(fault.Unprocessable, fault.CodeRejected, "%s", a.reply.Text)
	}
	return r.ids[0], nil
}
