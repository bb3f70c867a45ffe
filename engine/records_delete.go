package engine

import (
	"context"
	"errors"
	"slices"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/eventlog/keys"
	"ebb/projections"
	"ebb/retention"
)

var errRecordHeld = admin.Errorf(admin.Refused, codeHeld, "the record is held").WithHint("`ebb messages show` names the hold")

// DeleteRecord implements admin.Service. It is an expiry brought forward, of
// every version of the record: erasing it from the archives too is a purge's work.
func (e *Engine) DeleteRecord(ctx context.Context, caller admin.Caller, req admin.RecordRequest) (result admin.ActionResult, err error) {
	c, err := e.keyedChannel(ctx, caller, req.Channel)
	if err != nil {
		return result, err
	}
	done := c.recordEntry(caller, audit.Delete, req.Key)
	// A client that hangs up must not cut a hook short.
	gone, err := c.deleteRecord(context.WithoutCancel(ctx), caller, e.store.Tags.Key(c.name, req.Key), &done)
	if len(gone) > 0 {
		err = errors.Join(err, e.store.Erase())
	}
	if err != nil {
		return result, e.refuse(done, explain(err))
	}
	result.IDs = slices.Collect(gone.All())
	return result, e.record(done)
}

func (c *channel) deleteRecord(ctx context.Context, caller admin.Caller, key keys.Tag, done *audit.Entry) (audit.Ranges, error) {
	e := c.e
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	defer e.keyed.lock([]keys.Tag{key})()
	holds, err := e.currentHolds()
	if err != nil {
		return nil, err
	}
	current, err := e.store.Current(key)
	if err != nil {
		return nil, err
	} else if !e.sees(caller, current) {
		return nil, errNoRecord
	}
	done.Message = current.ID
	r := removal{caller: caller, channel: c.name, reason: byRequest, judge: unlessHeld}
	for row, err := range e.store.Linked(key) {
		if err != nil {
			return nil, err
		} else if row.Tenant != current.Tenant {
			continue // left by an earlier owner of the key
		}
		if verdict, err := unlessHeld(row, holds); err != nil {
			return nil, err
		} else if verdict == projections.Held {
			return nil, errRecordHeld
		}
		r.rows = append(r.rows, row)
	}
	slices.Reverse(r.rows)
	if e.project().Archive != nil {
		if err := e.archiveFirst(&r); err != nil {
			return nil, admin.Errorf(admin.Failed, retention.CodeArchiveWrite, "the record is kept, because it could not be archived: %v", err).
				WithHint("mend the archive folder, and try again")
		}
	}
	result, err := e.remove(ctx, r)
	switch {
	case err != nil || result.ids.Contains(current.ID):
	case result.Held > 0:
		err = errRecordHeld
	case result.Failed > 0:
		err = admin.Errorf(admin.Failed, "hook-failed", "a beforeDelete hook failed, so the record is kept").WithHint("the log names the hook; try again once it is mended")
	default:
		err = admin.Errorf(admin.Unavailable, admin.CodeBusy, "the record changed while it was being archived").WithHint("try again")
	}
	return result.ids, err
}

// archiveFirst archives a removal's rows, and keeps it from taking any that change afterwards.
func (e *Engine) archiveFirst(r *removal) error {
	archived, versions := &event.Archived{Channel: r.channel, Step: string(retention.DeleteRow)}, map[uint64]uint64{}
	file, err := e.writeArchive(r.channel, archived.Step, func(w *archive.Writer) error {
		for _, row := range r.rows {
			whole, err := e.store.Whole(row)
			if err == nil {
				err = w.Add(whole)
			}
			if err != nil {
				return err
			}
			archived.IDs, archived.Versions, versions[row.ID] = append(archived.IDs, row.ID), append(archived.Versions, row.Version), row.Version
		}
		return nil
	})
	if err != nil {
		return err
	}
	archived.File, r.detail = file, audit.Detail{"archive": audit.Text(file)}
	r.judge = func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
		if row.Version != versions[row.ID] {
			return projections.NotDue, nil
		}
		return unlessHeld(row, holds)
	}
	detail := audit.Detail{"step": audit.Text(archived.Step), "file": audit.Text(file)}
	return e.record(about(entry(r.caller, audit.Archive, r.channel, detail), audit.RangesOf(archived.IDs...)), archived)
}

// writeArchive returns the name of a finished and verified archive, or leaves nothing.
func (e *Engine) writeArchive(channel, step string, fill func(*archive.Writer) error) (name string, err error) {
	p := e.project()
	w, err := archive.Create(p.Archive.Dir, channel, step, p.archiveKeys()[0])
	if err != nil {
		return "", err
	}
	if err = fill(w); err == nil {
		err = w.Finish()
	}
	if err == nil {
		err = w.Verify()
	}
	if err != nil {
		return "", errors.Join(err, w.Remove())
	}
	return w.Name(), nil
}
