package maintain

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"slices"
	"time"

	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/channel"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/hooks"
	"ebb/engine/place/inventory"
	"ebb/engine/project"
	"ebb/engine/purge"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Restore fills an empty data folder from a backup, all or nothing. erasures,
// if not nil, is a newer audit export whose purges and holds are made again before the store is in place.
func (o Offline) Restore(ctx context.Context, backup, erasures io.Reader) (result RestoreResult, err error) {
	o.Progress("reading the backup", 0, 0)
	r, err := eventlog.Restore(ctx, o.logOptions(), backup)
	if err != nil {
		return result, explainRestore(err)
	}
	defer func() { err = explainRestore(errors.Join(err, r.Close())) }()
	forwarded, err := o.forwardedFiles()
	if err != nil {
		return result, err
	}
	later := newHistory()
	if erasures != nil {
		if later, err = readHistory(ctx, r, erasures, longest(forwarded)); err != nil {
			return result, err
		}
	}

	log, err := eventlog.Open(r.Staged)
	if err != nil {
		return result, err
	}
	store, err := projections.Open(ctx, log, projections.Options{
		Dir: r.Staged.Dir, Forms: project.StoredForms, Log: o.Logger,
		Progress: func(done, total int64) { o.Progress("building the projections", done, total) },
	})
	if err != nil {
		return result, errors.Join(err, log.Close())
	}
	result, err = o.staged(log, store).settleRestored(ctx, r.BackupHeader, later, forwarded)
	if err := errors.Join(err, store.Close(), log.Close()); err != nil {
		return result, err
	}
	return result, r.Finish(ctx)
}

// staged works on a store that is not yet in place, of which no hook, forwarder or destination may hear.
func (o Offline) staged(log *eventlog.Log, store *projections.Store) *Maintainer {
	settings := project.Fixed(o.Settings, log, store)
	auditor := &auditlog.Auditor{Log: log, Store: store, Settings: settings, Logger: o.Logger}
	deleter := &deletion.Deleter{
		Log: log, Store: store, Settings: settings, Auditor: auditor, Hooks: &hooks.Set{}, Logger: o.Logger, Now: o.Now,
	}
	return &Maintainer{Log: log, Store: store, Settings: settings, Auditor: auditor, Deleter: deleter, Now: o.Now}
}

func explainRestore(err error) error {
	switch {
	case errors.Is(err, eventlog.ErrNotEmpty):
		return fault.Errorf(fault.Refused, "not-empty", "%v", err).
			WithHint("a restore never overwrites: move .ebb/data aside first, or on a cluster give log.name a new value")
	case errors.Is(err, eventlog.ErrNotBackup):
		return fault.Errorf(fault.Refused, "not-backup", "%v", err).
			WithHint("give a file that `ebb backup` wrote; for an archive, use `ebb archive restore`")
	case errors.Is(err, eventlog.ErrBadBackup):
		return fault.Errorf(fault.Failed, "backup-damaged", "%v", err).WithHint("use another copy; nothing was restored")
	}
	return fault.Explain(err)
}

// settleRestored makes a store that has gone back in time safe to start. It must be closed afterwards.
func (m *Maintainer) settleRestored(
	ctx context.Context, header eventlog.BackupHeader, later *historyAfterBackup, forwarded []forwardedFile,
) (result RestoreResult, err error) {
	result.Created = header.Created
	firstID, err := firstIDAfterRestore(m.Now(), header.Created)
	if err != nil {
		return result, err
	}
	if err := errors.Join(m.Deleter.CheckDowntime(), m.Settings.UseKeys(ctx, m.Settings.Current())); err != nil {
		return result, err
	}
	detail := audit.Detail{"erasures": audit.Bool(later.last.ID != 0)}
	if err := m.repeatHistory(ctx, later, &result, detail); err != nil {
		return result, err
	}
	if later.last.ID == 0 {
		later.unknown = append(later.unknown, event.LostReceipts{From: header.Created.UnixMilli(), To: m.Now().UnixMilli()})
	}
	if err := m.listUnknownTimes(later.unknown); err != nil {
		return result, err
	}
	if result.Messages, err = m.Store.CountRows(); err != nil {
		return result, err
	}
	totals, err := m.Store.Totals()
	if err != nil {
		return result, err
	}
	// A checkpoint is the one event that can move the next ids.
	state := m.Store.State()
	result.Holds = len(state.Holds)
	for _, name := range slices.Sorted(maps.Keys(totals)) {
		result.Holds += int(totals[name].HeldRecords)
		if totals[name].ByStatus[event.Pending] > 0 {
			state.Switched[name] = channel.Paused
			result.Paused = append(result.Paused, name)
		}
	}
	state.Restores = append(state.Restores, later.unknown...)
	lost := later.receipts
	result.OpenPurges, lost.CutShort = later.open.addTo(&state)
	result.Unrepeated = purge.Unrepeated(lost)
	if len(lost.IDs)+len(lost.CutShort) > 0 {
		lost.From = header.Created.UnixMilli()
		lost.To = cmp.Or(lost.To, later.last.At.UnixMilli())
		state.Restores = append(state.Restores, lost)
	}
	for id := range result.MissingHolds.All() {
		state.MissingHolds[id] = auditlog.SelectorOf(later.holds[id])
	}
	state.NextID = max(state.NextID, later.highestID+1, firstID)
	state.NextHold = max(state.NextHold, later.highestHold+1, firstID)
	maps.Copy(detail, audit.Detail{
		"created": audit.Text(header.Created.Format(audit.TimeFormat)), "lastEntry": audit.Int(header.Audit.ID),
		"messages": audit.Int(result.Messages), "holds": audit.Int(result.Holds), "erased": audit.Int(result.Erased),
		"nextId": audit.Int(state.NextID), "paused": audit.List(result.Paused...),
	})
	switch {
	case later.last.ID == 0 || len(result.Unrepeated) > 0:
		result.SweepsWait = alarm.ErasuresUnknown
	case len(result.MissingHolds) > 0:
		result.SweepsWait = alarm.HoldsMissing
	}
	if result.SweepsWait != "" {
		state.Suspension = event.SweepsSuspended{Code: result.SweepsWait, Remaining: deletion.UntilLifted.Milliseconds()}
	}
	if result.SetAside, err = m.realignForwarders(forwarded, &state, later.last.ID != 0); err != nil {
		return result, err
	}
	done := auditlog.Entry(access.System(), audit.Restore, "", detail)
	if err := errors.Join(ctx.Err(), m.Auditor.Record(done, &state), m.Store.FlushedAll()); err != nil {
		return result, err
	}
	result.Entries = int(m.Store.AuditHead().ID - state.AuditPruned)
	return result, nil
}

// listUnknownTimes puts on the inventory the times of which no entry says what was archived.
func (m *Maintainer) listUnknownTimes(unknown []event.LostReceipts) error {
	// A setting that has vanished from the files is put back at the next start.
	if m.Settings.Current().Archive == nil && !project.RecordsArchive(m.Store.State()) {
		return nil
	}
	var events []event.Event
	for _, span := range unknown {
		events = append(events, inventory.Unlisted(projections.Time(span.From), projections.Time(span.To)))
	}
	return errors.Join(m.Log.Append(events...), m.Store.Applied())
}

// repeatHistory does again what came after the backup, as far as it protects or forgets anything.
func (m *Maintainer) repeatHistory(
	ctx context.Context, later *historyAfterBackup, result *RestoreResult, detail audit.Detail,
) (err error) {
	result.KnownUntil = later.last.At
	if result.Erased, err = m.eraseAgain(ctx, later); err != nil {
		return err
	}
	if result.MissingHolds, err = m.holdAgain(ctx, later); err != nil {
		return err
	}
	heldRecords, err := m.holdRecordsAgain(ctx, later)
	if err != nil {
		return err
	}
	for key, ids := range map[string]audit.Ranges{"missingHolds": result.MissingHolds, "heldRecords": heldRecords} {
		if len(ids) > 0 {
			detail[key] = audit.IDs(ids)
		}
	}
	events := later.tenants
	// A store of format 1 gets its whole inventory from the entries at its first start.
	if m.Store.State().Format != 0 {
		listed, err := m.Store.Archives()
		if err != nil {
			return err
		}
		events = append(events, m.withArchivePlace(later.inventory.events(listed))...)
	}
	if err := m.Log.Append(events...); err != nil {
		return err
	}
	return m.listFoundArchives(ctx)
}

// firstIDAfterRestore returns an id above any that the store can have given, in any of its histories:
// the microseconds since 1970. No store gives a million ids a second, so none overtakes the clock, and
// nothing outside the backup has to be found or trusted. It stays below 2^53 until the year 2255.
func firstIDAfterRestore(now, backedUp time.Time) (uint64, error) {
	if now.Before(backedUp.Add(-deletion.MaxJump)) {
		return 0, fault.Errorf(fault.Refused, "clock-behind", "the backup was made at %s, and this machine's clock says %s",
			backedUp.UTC().Format(time.RFC3339), now.UTC().Format(time.RFC3339)).
			WithHint("set the clock, since new ids are taken from it; nothing was restored")
	}
	return uint64(now.UnixMicro()), nil
}
