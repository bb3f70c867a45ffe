package engine

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ebb/archive"
	"ebb/engine/admin"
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

// pruneAudit removes the oldest entries that are past the audit period, and
// that every reader has. While a hold stands, nothing since it was placed goes.
func (e *Engine) pruneAudit(ctx context.Context, caller admin.Caller, now time.Time, report *retention.Report) error {
	cutoff := e.project().AuditPeriod.Cutoff(now)
	if cutoff.IsZero() || !e.pruning.TryLock() {
		return nil
	}
	defer e.pruning.Unlock()
	head, err := e.flushedHead()
	if err == nil {
		err = e.relay(ctx)
	}
	cursors, readersErr := e.readers()
	if err = errors.Join(err, readersErr); err != nil {
		return err
	}
	// A stop may have come between the last checkpoint and its purge.
	if pruned := e.store.State().AuditPruned; pruned > 0 {
		err = e.log.PruneAudit(pruned)
	}
	for _, cursor := range cursors {
		head.ID = min(head.ID, cursor)
	}
	for more := true; more && err == nil; {
		var pruned int
		pruned, err = e.pruneOnce(ctx, caller, cutoff, head.ID)
		report.AuditPruned, more = report.AuditPruned+pruned, pruned == pruneBatch
	}
	return err
}

func (e *Engine) pruneOnce(ctx context.Context, caller admin.Caller, cutoff time.Time, limit uint64) (int, error) {
	e.maintenance.Lock()
	defer e.maintenance.Unlock()
	state := e.store.State()
	for _, hold := range state.Holds {
		if placed := projections.Time(hold.At); placed.Before(cutoff) {
			cutoff = placed
		}
	}
	var lines [][]byte
	var through audit.Head
	routine := 0
	err := e.eachLine(ctx, state.AuditPruned, min(limit, state.AuditPruned+pruneBatch), func(line []byte) error {
		entry, err := audit.Parse(line)
		if err != nil || !entry.At.Before(cutoff) {
			return cmp.Or(err, errEnough)
		}
		if lines, through = append(lines, line), entry.Head(); isRoutine(entry, e.project().Archive != nil) {
			routine++
		}
		return nil
	})
	if err = unless(err, errEnough); err != nil || len(lines) == routine && routine < routineBatch {
		return 0, err
	}
	done := entry(caller, audit.Prune, "", audit.Checkpoint(through))
	if done.Detail["count"] = audit.Int(len(lines)); e.project().Archive != nil {
		file, err := e.archiveEntries(lines)
		if err != nil {
			return 0, err
		}
		done.Detail["archive"] = audit.Text(file)
	}
	if err := e.record(done, &event.AuditPruned{Through: through.ID}); err != nil {
		return 0, err
	}
	crash.At("audit.pruned")
	// The checkpoint reaches AUDIT before the entries leave it, so that what is there always verifies.
	if err := errors.Join(e.store.FlushedAll(), e.relay(ctx)); err != nil {
		return len(lines), err
	}
	return len(lines), e.log.PruneAudit(through.ID)
}

func (e *Engine) archiveEntries(lines [][]byte) (name string, err error) {
	return e.writeArchive(archive.AuditChannel, archive.AuditStep, func(w *archive.Writer) (err error) {
		for i := 0; i < len(lines) && err == nil; i++ {
			err = w.AddLine(lines[i])
		}
		return err
	})
}

// isRoutine reports whether an entry is one that sweeps write even when nothing else happens.
func isRoutine(e audit.Entry, archiving bool) bool {
	return e.Action == audit.Prune || archiving && (e.Action == audit.Retention || e.Action == audit.ArchiveDelete && e.Detail[audit.KeyIDs].Text() == "")
}
