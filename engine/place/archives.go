package place

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"sync/atomic"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// Archives is the archive store, and the archives that the inventory says it should have.
type Archives struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Auditor  *auditlog.Auditor
	Alarms   *alarm.Set
	Deleter  *deletion.Deleter
	Rows     TableRows
	// ReopenPurges returns the events that open again the purges which, since a time, ended without some forgotten archive.
	ReopenPurges func(since int64) ([]event.Event, error)

	// marker names the file that every node of a cluster must find in the folder, once that is known.
	marker atomic.Pointer[string]
}

// Describe implements Place. Archives are on the inventory one by one.
func (*Archives) Describe(*project.Settings) []Info { return nil }

// AuditName is how a file is logged and audited. A name that someone chose may be an identifier.
func (a *Archives) AuditName(file archive.File) string {
	if _, own := archive.NamedAt(file.Name); !own {
		return "(renamed)"
	}
	store := a.Settings.Current().ArchiveStore()
	inside := store != nil && store.Locate("") == file.Store.Locate("")
	if folder := file.Folder(); inside && (folder == archive.AuditChannel || a.Store.KnownChannel(folder) != "") {
		return file.Name
	}
	return "(moved)/" + path.Base(file.Name)
}

// Named finds the archive that a caller named: by its name in the store, or by where the list says it is.
// Only a local caller may name a file outside the store.
func (a *Archives) Named(ctx context.Context, caller access.Caller, name string) (file archive.File, err error) {
	if store := a.Settings.Current().ArchiveStore(); store != nil {
		inside := strings.TrimPrefix(name, strings.TrimSuffix(store.Locate(""), "/")+"/")
		if filepath.IsLocal(inside) {
			file = archive.File{Store: store, Name: path.Clean(inside)}
		}
	}
	if file.Store == nil && caller.Local && filepath.IsAbs(name) {
		file = archive.At(name)
	}
	if file.Store != nil {
		found, err := file.Store.Open(ctx, file.Name)
		if err == nil {
			return file, found.Close()
		} else if !errors.Is(err, fs.ErrNotExist) {
			return file, nil // reading it names the cause
		}
	}
	return file, fault.Errorf(fault.NotFound, fault.CodeNotFound, "there is no archive %q", name).
		WithHint("`ebb archive list` lists them")
}

// CodeLocked is the code of an archive that its bucket does not let Ebb change.
const CodeLocked = "archive-locked"

// ArchiveCode is the code of a failure to read or rewrite an archive.
func ArchiveCode(err error) string {
	if errors.Is(err, archive.ErrLocked) {
		return CodeLocked
	}
	return "archive-unreadable"
}

// ArchiveFault gives a failure to read an archive its code.
func ArchiveFault(name string, err error) error {
	if _, known := errors.AsType[*fault.Error](err); err == nil || known {
		return err
	}
	return fault.Errorf(fault.Failed, ArchiveCode(err), "%s: %v", name, err)
}

// Open checks a whole archive, and makes the audit entry that names it and its messages.
func (a *Archives) Open(
	ctx context.Context, caller access.Caller, action audit.Action, name string,
) (file archive.File, read audit.Entry, err error) {
	a.Settings.AwaitEdit(ctx)
	read = auditlog.Entry(caller, action, "", nil)
	if file, err = a.Named(ctx, caller, name); err != nil {
		return file, read, a.Auditor.Refuse(read, err)
	}
	read.Detail["file"] = audit.Text(a.AuditName(file))
	all := a.Settings.Current().ArchiveKeys()
	header, err := file.Header(ctx, all)
	var ids []uint64
	var tags []string
	if err == nil {
		for row, rowErr := range file.Rows(ctx, all, archive.SkipBodies) {
			ids = append(ids, row.ID)
			tags = append(tags, a.Auditor.CopyTags(&row)...)
			err = rowErr
		}
	}
	if err != nil {
		return file, read, a.Auditor.Refuse(read, ArchiveFault(name, err))
	}
	if action == audit.ArchiveRestore && header.Step == archive.AuditStep {
		return file, read, a.Auditor.Refuse(read, fault.Errorf(fault.Refused, "audit-archive",
			"%s holds audit entries, not messages", name).
			WithHint("`ebb archive cat` reads it"))
	}
	read.Channel = a.Store.KnownChannel(header.Channel)
	return file, auditlog.Tagged(auditlog.About(read, audit.RangesOf(ids...)), tags), nil
}
