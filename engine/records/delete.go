package records

import (
	"context"
	"slices"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/deliver"
	"ebb/engine/fault"
	"ebb/eventlog/audit"
	"ebb/projections"
)

var errRecordHeld = fault.Errorf(fault.Refused, fault.CodeHeld, "the record is held").
	WithHint("`ebb messages show` names the hold")

// DeleteRecord deletes a record. It is an expiry brought forward, of
// every version of the record: erasing it from the archives too is a purge's work.
func (k *Keeper) DeleteRecord(
	ctx context.Context, caller access.Caller, req RecordRequest,
) (result deliver.ActionResult, err error) {
	c, err := k.collection(ctx, req.Channel)
	if err != nil {
		return result, err
	}
	done := c.recordEntry(caller, audit.Delete, req.Key)
	key := k.Store.Tags.Key(c.name, req.Key)
	var gone audit.Ranges
	err = k.Deleter.Maintain(func() error {
		return c.inbox.WithKey(key, func() (err error) {
			// A client that hangs up must not cut a hook short.
			gone, err = c.deleteRecord(context.WithoutCancel(ctx), caller, req, &done)
			return err
		})
	})
	if err != nil {
		return result, k.Auditor.Refuse(done, fault.Explain(err))
	}
	result.IDs = slices.Collect(gone.All())
	return result, k.Auditor.Record(done)
}

func (c *collection) deleteRecord(
	ctx context.Context, caller access.Caller, req RecordRequest, done *audit.Entry,
) (audit.Ranges, error) {
	k := c.keeper
	holds, err := k.Store.CurrentHolds()
	if err != nil {
		return nil, err
	}
	current, err := c.current(caller, req)
	if err != nil {
		return nil, err
	}
	done.Message = current.ID
	r := deletion.Batch{Caller: caller, Channel: c.name, Reason: deletion.ByRequest, Judge: deletion.UnlessHeld}
	for row, err := range k.Store.Linked(current.Key) {
		if err != nil {
			return nil, err
		} else if row.Tenant != current.Tenant {
			continue // another tenant's, or left by an earlier owner of the key
		}
		if verdict, err := deletion.UnlessHeld(row, holds); err != nil {
			return nil, err
		} else if verdict == projections.Held {
			return nil, errRecordHeld
		}
		r.Rows = append(r.Rows, row)
	}
	slices.Reverse(r.Rows)
	result, err := k.Deleter.Delete(ctx, r)
	switch {
	case err != nil || result.IDs.Contains(current.ID):
	case result.Held > 0:
		err = errRecordHeld
	case result.Failed > 0:
		err = fault.Errorf(fault.Failed, "hook-failed", "a beforeDelete hook failed, so the record is kept").
			WithHint("the log names the hook; try again once it is mended")
	default:
		err = fault.Errorf(fault.Unavailable, fault.CodeBusy, "the record changed while it was being archived").
			WithHint("try again")
	}
	return result.IDs, err
}
