package maintain

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/auditlog"
	"ebb/engine/place"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// inventoryFromEntries works out from audit entries what events would have said of archives and backups.
// It serves a log of format 1, which has no such events, and the entries that are newer than a backup.
type inventoryFromEntries struct {
	// archives is by the last part of their names.
	archives map[string]*archiveInEntries
	backups  []event.Event
}

type archiveInEntries struct {
	event.ArchiveListed
	// written is set if its first entry was seen. ids are then its messages.
	written      bool
	ids, removed audit.Ranges
	// emptied is set by an entry that removes an archive of audit entries, which names no message.
	emptied bool
}

func (i *inventoryFromEntries) archive(file string) *archiveInEntries {
	if i.archives == nil {
		i.archives = map[string]*archiveInEntries{}
	}
	name := path.Base(file)
	if i.archives[name] == nil {
		i.archives[name] = &archiveInEntries{}
	}
	return i.archives[name]
}

func (i *inventoryFromEntries) note(e audit.Entry) {
	ids, _ := e.Detail.IDs() // an entry that does not parse does not verify
	file := e.Detail["file"].Text()
	switch {
	case e.Outcome != audit.OK:
	case e.Action == audit.Backup:
		i.backups = append(i.backups, &event.BackedUp{KeyID: e.Detail["key"].Text(), At: e.At.UnixMilli()})
	case e.Action == audit.Archive && file != "":
		a := i.archive(file)
		a.written, a.ids = true, ids
		a.File, a.Channel = file, path.Dir(file)
		if len(ids) > 0 {
			a.First = ids[0].First
		}
	case e.Action == audit.Prune && e.Detail["archive"].Text() != "":
		a := i.archive(e.Detail["archive"].Text())
		a.written = true
		a.File, a.Channel = e.Detail["archive"].Text(), archive.AuditChannel
	case e.Action == audit.ArchiveDelete && e.Detail[place.KeyOldVersions].Int() == 0:
		a := i.archive(file)
		a.removed = append(a.removed, ids...)
		a.emptied = len(ids) == 0 || e.Detail[place.KeyWhole].Bool()
	case e.Action == audit.ArchiveForget:
		for _, name := range e.Detail["files"].List() {
			i.archive(name).Forgotten = e.At.UnixMilli()
		}
	}
}

// events returns the changes to an inventory. An archive that is still in its store
// though an entry removed it, as after a stop, is put back by the next Tidy.
func (i *inventoryFromEntries) events(inventory []event.ArchiveListed) []event.Event {
	for _, listed := range inventory {
		if a := i.archives[path.Base(listed.File)]; a != nil && !a.written {
			listed.Forgotten = cmp.Or(a.Forgotten, listed.Forgotten)
			a.ArchiveListed = listed
		}
	}
	events := i.backups
	for _, name := range slices.Sorted(maps.Keys(i.archives)) {
		switch a := i.archives[name]; {
		case a.File == "":
		case a.emptied || len(a.ids) > 0 && audit.Merge(a.removed).Count() >= a.ids.Count():
			events = append(events, &event.ArchiveRemoved{File: a.File})
		default:
			events = append(events, &a.ArchiveListed)
		}
	}
	return events
}

// Upgrade gives a log of format 1 its inventory, from its audit entries and the archive folder. A stop repeats it.
// It also lists the archive that an unclean stop may have left without its entry.
func (m *Maintainer) Upgrade(ctx context.Context) error {
	format := projections.Look(m.Store, func(s *event.Checkpoint) int { return s.Format })
	isNew := m.Store.AuditHead().ID == 0
	if format < eventlog.Format {
		if err := m.buildInventory(ctx, isNew); err != nil {
			return err
		}
	} else if !m.Log.Unclean() {
		return nil
	}
	if isNew {
		return nil
	}
	return m.Deleter.Maintain(func() error {
		_, err := m.Archive.Tidy(ctx)
		return err
	})
}

func (m *Maintainer) buildInventory(ctx context.Context, isNew bool) error {
	migrated := &event.Migrated{Format: eventlog.Format}
	if isNew {
		return errors.Join(m.Log.Append(migrated), m.Store.Applied())
	}
	head, err := m.Auditor.FlushedHead()
	if err != nil {
		return err
	}
	var found inventoryFromEntries
	if err := m.Auditor.EachLine(ctx, 0, head.ID, found.noteLine); err != nil {
		return err
	}
	events := append(m.withArchivePlace(found.events(nil)), migrated)
	detail := audit.Detail{
		"dryRun": audit.Bool(false), "from": audit.Int(1), "to": audit.Int(eventlog.Format), "steps": audit.Int(1),
	}
	if err := m.Auditor.Record(auditlog.Entry(access.System(), audit.Migrate, "", detail), events...); err != nil {
		return err
	}
	return m.listFoundArchives(ctx)
}

// listFoundArchives puts on the inventory the archives that no entry told of, before anyone can move them away.
func (m *Maintainer) listFoundArchives(ctx context.Context) error {
	if err := m.Store.FlushedAll(); err != nil {
		return err
	}
	inventory, err := m.Store.Archives()
	if err != nil {
		return err
	}
	p := m.Settings.Current()
	found := place.ListArchives(ctx, p, inventory).TakeIn(ctx, p)
	return errors.Join(m.Log.Append(m.withArchivePlace(found)...), m.Store.FlushedAll())
}

// withArchivePlace adds that Ebb has written to the archive store, if some events list an archive.
func (m *Maintainer) withArchivePlace(events []event.Event) []event.Event {
	if p := m.Settings.Current(); p.Archive != nil && slices.ContainsFunc(events, isListedArchive) {
		return append(events, new(place.ArchivePlace(p)))
	}
	return events
}

func isListedArchive(e event.Event) bool {
	_, listed := e.(*event.ArchiveListed)
	return listed
}

// archivesInEntries returns the inventory's archives for a stopped store of format 1, which a check must not change.
func archivesInEntries(log *eventlog.Log) (archives []event.ArchiveListed, err error) {
	var found inventoryFromEntries
	err = log.AuditLines(0, found.noteLine)
	for _, e := range found.events(nil) {
		if listed, ok := e.(*event.ArchiveListed); ok {
			archives = append(archives, *listed)
		}
	}
	return archives, err
}

func (i *inventoryFromEntries) noteLine(line []byte) error {
	entry, err := audit.Parse(line)
	i.note(entry)
	return err
}
