package deletion

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

const (
	// pruneBatch is the most audit entries that one checkpoint, and one archive, stands for.
	pruneBatch = 20_000
	// routineBatch is how many routine entries are worth a checkpoint by themselves.
	// Without it, an idle project would write an archive at every sweep, for ever.
	routineBatch = 1000
)

// PruneAudit removes the oldest entries that are past the audit period, and
// that every reader has. While a hold stands, nothing since it was placed goes. In a dry run it only counts.
func (d *Deleter) PruneAudit(ctx context.Context, caller access.Caller, now time.Time, report *retention.Report) error {
	cutoff := d.Settings.Current().AuditPeriod.Cutoff(now)
	if cutoff.IsZero() {
		return nil
	}
	if report.DryRun {
		return d.countPrunable(ctx, cutoff, report)
	}
	return d.Auditor.TryPrune(func() error { return d.pruneBefore(ctx, caller, cutoff, report) })
}

// readByAll returns the id of the last entry that every reader has.
func (d *Deleter) readByAll() (uint64, error) {
	head, err := d.Auditor.FlushedHead()
	cursors, readersErr := d.Auditor.Readers()
	for _, cursor := range cursors {
		head.ID = min(head.ID, cursor)
	}
	return head.ID, errors.Join(err, readersErr)
}

func (d *Deleter) pruneBefore(ctx context.Context, caller access.Caller, cutoff time.Time, report *retention.Report) error {
	limit, err := d.readByAll()
	if err != nil {
		return err
	}
	if err := d.Auditor.Relay(ctx); err != nil {
		return err
	}
	// A stop may have come between the last checkpoint and its purge.
	if pruned := d.Store.State().AuditPruned; pruned > 0 {
		err = d.Log.PruneAudit(pruned)
	}
	for more := true; more && err == nil; {
		var pruned int
		err = d.Maintain(func() (err error) {
			pruned, err = d.pruneOnce(ctx, caller, cutoff, limit)
			return err
		})
		report.AuditPruned += pruned
		more = pruned == pruneBatch
	}
	return err
}

func (d *Deleter) countPrunable(ctx context.Context, cutoff time.Time, report *retention.Report) error {
	limit, err := d.readByAll()
	if err != nil {
		return err
	}
	for after := d.Store.State().AuditPruned; ; {
		due, err := d.dueEntries(ctx, after, cutoff, limit)
		report.AuditPruned += len(due.lines)
		if err != nil || len(due.lines) < pruneBatch {
			return err
		}
		after = due.through.ID
	}
}

// dueEntries is one batch of audit entries to prune.
type dueEntries struct {
	lines   [][]byte
	through audit.Head
	// kept has the entries that outlive their pruning.
	kept []event.Event
}

// dueEntries reads the next batch after an id, up to a limit. It is empty unless it is worth a checkpoint.
func (d *Deleter) dueEntries(ctx context.Context, after uint64, cutoff time.Time, limit uint64) (due dueEntries, err error) {
	for _, hold := range d.Store.State().Holds {
		if placed := projections.Time(hold.At); placed.Before(cutoff) {
			cutoff = placed
		}
	}
	routine := 0
	err = d.Auditor.EachLine(ctx, after, min(limit, after+pruneBatch), func(line []byte) error {
		entry, err := audit.Parse(line)
		if err != nil || !entry.At.Before(cutoff) {
			return cmp.Or(err, eventlog.ErrStop)
		}
		due.lines = append(due.lines, line)
		due.through = entry.Head()
		if isRecordOfHold(entry) {
			due.kept = append(due.kept, &event.EntryKept{ID: entry.ID, Line: line})
		}
		if isRoutine(entry, d.Settings.Current().Archive != nil) {
			routine++
		}
		return nil
	})
	if err != nil && !errors.Is(err, eventlog.ErrStop) {
		return dueEntries{}, err
	}
	if len(due.lines) == routine && routine < routineBatch {
		return dueEntries{}, nil
	}
	return due, nil
}

func (d *Deleter) pruneOnce(ctx context.Context, caller access.Caller, cutoff time.Time, limit uint64) (pruned int, err error) {
	due, err := d.dueEntries(ctx, d.Store.State().AuditPruned, cutoff, limit)
	if err != nil || len(due.lines) == 0 {
		return 0, err
	}
	lines, through, events := due.lines, due.through, due.kept
	b := Batch{Caller: caller, Reason: ByRetention, Detail: audit.Checkpoint(through)}
	b.Detail["count"] = audit.Int(len(lines))
	if d.Settings.Current().Archive != nil {
		if b.Archive, err = d.archiveEntries(ctx, lines); err != nil {
			return 0, err
		}
		events = append(events, &event.ArchiveListed{File: b.Archive, Channel: archive.AuditChannel})
	}
	b.Copies = &Copies{
		Action: audit.Prune, events: append(events, &event.AuditPruned{Through: through.ID}),
		// A hold placed meanwhile keeps only entries that are newer than these.
		Free: func(*projections.Holds) (bool, error) { return true, nil },
		Destroy: func() error {
			pruned = len(lines)
			crash.At("audit.pruned")
			// The checkpoint reaches AUDIT before the entries leave it, so that what is there always verifies.
			if err := errors.Join(d.Store.FlushedAll(), d.Auditor.Relay(ctx)); err != nil {
				return err
			}
			return d.Log.PruneAudit(through.ID)
		},
	}
	_, err = d.Delete(ctx, b)
	return pruned, err
}

func (d *Deleter) archiveEntries(ctx context.Context, lines [][]byte) (name string, err error) {
	return d.writeArchive(ctx, archive.AuditChannel, archive.AuditStep, func(w *archive.Writer) (err error) {
		for i := 0; i < len(lines) && err == nil; i++ {
			err = w.AddLine(lines[i])
		}
		return err
	})
}

// isRecordOfHold reports whether an entry shows that a hold began or ended, which must outlast the audit period.
func isRecordOfHold(e audit.Entry) bool {
	return e.Outcome == audit.OK && (e.Action == audit.Hold || e.Action == audit.Release)
}

// isRoutine reports whether an entry is one that sweeps write even when nothing else happens.
func isRoutine(e audit.Entry, archiving bool) bool {
	switch e.Action {
	case audit.Prune:
		return true
	case audit.Retention:
		return archiving
	case audit.ArchiveDelete:
		return archiving && e.Detail[audit.KeyIDs].Text() == ""
	}
	return false
}
