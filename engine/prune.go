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

// pruneBatch is the most audit entries that one checkpoint, and one archive, stands for.
const pruneBatch = 20_000

// readers returns how far each forwarder, hook and subscriber has read the audit log.
func (e *Engine) readers() (map[string]uint64, error) {
	cursors := map[string]uint64{}
	for _, name := range e.cursorNames() {
		cursors[name] = e.cursor(name)
	}
	return cursors, nil
}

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
	checkpoints, enough := 0, errors.New("enough")
	err := e.eachLine(ctx, state.AuditPruned, min(limit, state.AuditPruned+pruneBatch), func(line []byte) error {
		entry, err := audit.Parse(line)
		if err != nil || !entry.At.Before(cutoff) {
			return cmp.Or(err, enough)
		}
		if lines, through = append(lines, line), entry.Head(); entry.Action == audit.Prune {
			checkpoints++
		}
		return nil
	})
	// A checkpoint alone is not worth another.
	if err != nil && !errors.Is(err, enough) || len(lines) == checkpoints {
		return 0, unless(err, enough)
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

func unless(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

func (e *Engine) archiveEntries(lines [][]byte) (name string, err error) {
	p := e.project()
	w, err := archive.Create(p.Archive.Dir, archive.AuditChannel, archive.AuditStep, p.archiveKeys()[0])
	if err != nil {
		return "", err
	}
	for i := 0; i < len(lines) && err == nil; i++ {
		err = w.AddLine(lines[i])
	}
	if err == nil {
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
