package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// Retention implements admin.Service.
func (e *Engine) Retention(ctx context.Context, caller admin.Caller, req admin.RetentionRequest) (retention.Report, error) {
	if r := e.run.Load(); r != nil && r.DryRun && !req.DryRun {
		return retention.Report{}, admin.Errorf(admin.Refused, "dry-run", "the engine was started with --dry-run, and so sweeps nothing").WithHint("ask for a dry run, or restart it")
	}
	e.sweeping.Lock()
	defer e.sweeping.Unlock()
	if req.DryRun {
		return e.dryRun(ctx, caller, req.At.Time)
	}
	if err := e.refreshSettled(ctx); err != nil {
		return retention.Report{}, e.refuse(entry(caller, audit.Retention, "", nil), err)
	}
	if err := e.liftDoubt(); err != nil {
		return retention.Report{}, err
	}
	report, err := e.sweep(ctx, caller, e.Now())
	if err == nil {
		e.raise(alarmUpkeep, "", "")
	}
	return report, err
}

func (e *Engine) dryRun(ctx context.Context, caller admin.Caller, at time.Time) (retention.Report, error) {
	if err := e.refreshEdited(ctx); err != nil {
		return retention.Report{}, err
	}
	if at.IsZero() {
		at = e.Now()
	}
	s, err := e.newSweep(ctx, caller, at)
	if err != nil {
		return retention.Report{}, err
	}
	s.options.DryRun = true
	report, err := retention.Sweep(ctx, s, s.options)
	if err == nil {
		e.noteTask(ctx, &report, "archive.keep", e.expireArchives(ctx, caller, at, &report))
	}
	return report, err
}

// sweeper is the retention.Store of one sweep: the projections answer its reads, and it commits its writes.
type sweeper struct {
	*projections.Retention
	e       *Engine
	caller  admin.Caller
	rules   *rules
	options retention.Options
}

func (e *Engine) newSweep(ctx context.Context, caller admin.Caller, now time.Time) (*sweeper, error) {
	if err := e.findArchiveMark(ctx, e.project()); err != nil {
		return nil, err
	}
	if err := e.derive(ctx, caller.Progress); err != nil {
		return nil, err
	}
	rules, err := e.rules()
	if err != nil {
		return nil, err
	}
	s := &sweeper{Retention: rules.reader(e.store), e: e, caller: caller, rules: rules}
	s.options = retention.Options{
		Channels: rules.inOrder(), Folders: rules.project.folders(), Now: now, Lock: &e.maintenance, Log: e.Log,
		FileGate: e.fileGate(caller, byRetention),
		Progress: func(done int) { caller.Progress("sweeping", int64(done), 0) },
	}
	if p := rules.project; p.Archive != nil {
		s.options.Archive = &retention.Archive{Dir: p.Archive.Dir, Key: func() archive.Key { return p.archiveKeys()[0] }, Archived: s.archived}
	}
	return s, nil
}

// sweep applies every clock once. The caller holds sweeping, and has refreshed the project.
func (e *Engine) sweep(ctx context.Context, caller admin.Caller, now time.Time) (retention.Report, error) {
	purgeErr := e.resumePurges(ctx)
	s, err := e.newSweep(ctx, caller, now)
	if err != nil {
		return retention.Report{}, e.refuse(entry(caller, audit.Retention, "", nil), explain(err))
	}
	report, err := retention.Sweep(ctx, s, s.options)
	// The rest is attempted whatever fails before it, and erasing even if ctx has ended.
	e.noteTask(ctx, &report, "unfinished purges", purgeErr)
	e.noteTask(ctx, &report, "held drops", e.payDrops(ctx, caller))
	e.noteTask(ctx, &report, "archive.keep", e.expireArchives(ctx, caller, now, &report))
	e.noteTask(ctx, &report, "the audit log", e.pruneAudit(ctx, caller, now, &report))
	// Without erasure, nothing that the report counts is gone.
	eraseErr := e.store.Erase()
	e.noteTask(ctx, &report, "erasure", eraseErr)
	err = errors.Join(cmp.Or(err, ctx.Err()), eraseErr)
	report.ErasurePending = e.log.ErasurePending()
	swept := sweptEvent(report)

	e.Log.Info(report.Line())
	done := entry(caller, audit.Retention, "", audit.Detail{
		"deleted": audit.Int(report.Deleted), "deliveries": audit.Int(report.Deliveries), "contentDropped": audit.Int(report.ContentDropped),
		"archived": audit.Int(report.Archived), "held": audit.Int(report.Held), "files": audit.Int(report.Files), "errors": audit.Int(swept.Errors),
	})
	if ctx.Err() != nil {
		return report, e.refuse(done, err)
	}
	return report, errors.Join(err, e.record(done, swept), e.compactSoon(ctx))
}

// noteTask puts a task's failure in the report, so that it does not hide what the sweep did.
func (e *Engine) noteTask(ctx context.Context, report *retention.Report, name string, err error) {
	if err != nil && ctx.Err() == nil {
		e.Log.Warn("retention-skipped", "step", name, "code", retention.CodeStore, "error", err)
		report.Unfinished = append(report.Unfinished, retention.Task{Name: name, Skip: retention.Skip{Skipped: retention.CodeStore, Cause: err.Error()}})
	}
}

// sweptEvent keeps what went wrong, for the alarms.
func sweptEvent(report retention.Report) *event.Swept {
	swept := &event.Swept{Errors: report.Errors(), Skipped: map[string]string{}}
	for _, c := range report.Channels {
		if c.Skipped != "" || c.Failed > 0 {
			swept.Skipped[c.Name] = cmp.Or(c.Skipped, "hook-failed")
		}
	}
	for _, f := range report.Folders {
		if f.Skipped != "" || f.Failed > 0 {
			swept.Skipped[f.Name] = retention.CodeFolder
		}
	}
	for _, task := range report.Unfinished {
		swept.Skipped[task.Name] = task.Skipped
	}
	return swept
}

func (s *sweeper) archived(_ context.Context, file retention.ArchivedFile) error {
	archived := &event.Archived{Channel: file.Channel, Step: string(file.Step), File: file.File}
	for _, ref := range file.Refs {
		archived.IDs, archived.Versions = append(archived.IDs, ref.ID), append(archived.Versions, ref.Version)
	}
	detail := audit.Detail{"step": audit.Text(file.Step), "file": audit.Text(file.File)}
	return s.e.record(about(entry(s.caller, audit.Archive, file.Channel, detail), audit.RangesOf(archived.IDs...)), archived)
}

// ApplyExpiry implements retention.Store.
func (s *sweeper) ApplyExpiry(ctx context.Context, x retention.Expiry) (retention.Applied, error) {
	rows, err := s.Unchanged(x.Refs)
	if err != nil {
		return retention.Applied{}, err
	}
	versions := make(map[uint64]uint64, len(rows))
	for _, row := range rows {
		versions[row.ID] = row.Version
	}
	q := retention.Query{Channel: x.Channel, Rule: s.rules.of[x.Channel], Step: x.Step, Now: s.options.Now}
	r := removal{
		caller: s.caller, channel: x.Channel, rows: rows, reason: byRetention, contentOnly: x.Step == retention.DropContent,
		detail: audit.Detail{"step": audit.Text(x.Step)},
		judge: func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
			if row.Version != versions[row.ID] {
				return projections.NotDue, nil // its archive is of another state
			}
			return s.Judge(q, row, holds)
		},
	}
	if x.Archive != "" {
		r.detail["archive"] = audit.Text(x.Archive)
	}
	result, err := s.e.remove(ctx, r)
	return result.Applied, err
}

// fileGate checks the holds on a batch of loose files, and audits it before it is removed.
func (e *Engine) fileGate(caller admin.Caller, reason string) retention.FileGate {
	return func(ctx context.Context, batch retention.FileBatch, remove func()) (bool, error) {
		e.destroying.Lock()
		defer e.destroying.Unlock()
		holds, err := e.currentHolds()
		if err != nil {
			return false, err
		}
		if ids, err := holds.Matching(projections.Subject{Tenant: e.tenantTag(batch.Tenant)}); len(ids) > 0 || err != nil || batch.DryRun {
			return len(ids) > 0, err
		}
		detail := audit.Detail{"reason": audit.Text(reason), "folder": audit.Text(batch.Folder), "files": audit.Int(batch.Count)}
		if err := e.record(entry(caller, audit.RetentionDelete, "", detail)); err != nil {
			return false, err
		}
		if err := e.log.Leading(ctx); err != nil {
			return false, err
		}
		remove()
		return false, nil
	}
}

// payDrops makes the drops after delivery that a hold put off, where it has ended.
func (e *Engine) payDrops(ctx context.Context, caller admin.Caller) error {
	for _, c := range e.allChannels() {
		if !c.dropsAfterDelivery() || !c.isDerived() {
			continue
		}
		if err := e.store.Flushed(); err != nil {
			return err
		}
		err := inBatches(ctx, e.store.DropsOwed(c.name), func(rows []*projections.Row) error {
			e.maintenance.Lock()
			defer e.maintenance.Unlock()
			_, err := e.remove(ctx, removal{
				caller: caller, channel: c.name, rows: rows, reason: "delivery", contentOnly: true, detail: audit.Detail{"step": audit.Text(retention.DropContent)},
				judge: func(row *projections.Row, holds *projections.Holds) (projections.Verdict, error) {
					if !row.DropOwed {
						return projections.NotDue, nil
					}
					return unlessHeld(row, holds)
				},
			})
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
