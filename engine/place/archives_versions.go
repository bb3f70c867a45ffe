package place

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/access"
	"ebb/engine/alarm"
	"ebb/engine/auditlog"
	"ebb/engine/deletion"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/audit"
	"ebb/eventlog/event"
	"ebb/projections"
)

// oldVersions is an archive of which a bucket still has an earlier version, and why.
type oldVersions struct {
	archive.File
	cause error
}

func (o oldVersions) Error() string {
	return "an old version remains in the bucket: " + o.cause.Error()
}

var (
	errDeletedByHand = errors.New("it was deleted in the bucket; bring it back, or remove its versions there")
	errMayHoldPurged = errors.New("it may hold what was purged or has expired")
	errNotReplaced   = errors.New("the current version is not Ebb's rewrite of it, so it may be the only copy of its messages; " +
		"remove in the bucket whichever of the two does not belong there")
)

// withOldVersions returns the archives of which a bucket has an earlier version. A missing one is left out, since it
// is named as such. A forgotten one is not: it was given up for lost, and is still there.
func (l *Listing) withOldVersions(ctx context.Context, store archive.Versioned) (files []archive.File, err error) {
	names, err := store.WithOldVersions(ctx)
	for _, name := range names {
		sameFile := func(listed event.ArchiveListed) bool { return path.Base(listed.File) == path.Base(name) }
		if strings.HasSuffix(name, archive.Extension) && !slices.ContainsFunc(l.Missing, sameFile) {
			files = append(files, archive.File{Store: store, Name: name})
		}
	}
	return files, err
}

// FindOldVersions adds to the listing's problems each archive of which a bucket has an earlier version.
func (l *Listing) FindOldVersions(ctx context.Context, p *project.Settings) {
	store, versioned := p.ArchiveStore().(archive.Versioned)
	if !versioned || l.Err != nil {
		return
	}
	var files []archive.File
	files, l.Err = l.withOldVersions(ctx, store)
	for _, file := range files {
		l.oldVersions = append(l.oldVersions, oldVersions{file, errMayHoldPurged})
	}
}

// KeyOldVersions is the detail that counts the old versions which an archive-delete entry removes. The archive stays.
const KeyOldVersions = "oldVersions"

// removeOldVersions finishes the rewrites that a stop or a lock cut short.
func (a *Archives) removeOldVersions(ctx context.Context, l *Listing, p *project.Settings) error {
	store, versioned := p.ArchiveStore().(archive.Versioned)
	if !versioned {
		return nil
	}
	files, err := l.withOldVersions(ctx, store)
	for _, file := range files {
		versions, cause := a.replacedVersions(ctx, p, store, file)
		if cause == nil && len(versions) > 0 {
			cause = a.removeVersions(ctx, store, file, versions)
		}
		if cause != nil {
			l.oldVersions = append(l.oldVersions, oldVersions{file, cause})
		}
	}
	return err
}

// replacedVersions returns a file's old versions. One may be the only copy of its messages, so it fails unless the
// current version is whole and has taken the place of each.
func (a *Archives) replacedVersions(
	ctx context.Context, p *project.Settings, store archive.Versioned, file archive.File,
) ([]string, error) {
	versions, err := store.OldVersions(ctx, file.Name)
	if err != nil {
		return nil, err
	}
	stream, err := store.Open(ctx, file.Name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errDeletedByHand
	} else if err != nil {
		return nil, err
	}
	current, err := readVersion(stream, p.ArchiveKeys())
	if err != nil {
		return nil, err
	}
	if current.header.Contradicts(file.Name) {
		return nil, errNotReplaced
	}
	for _, id := range versions {
		stream, err := store.OpenVersion(ctx, file.Name, id)
		if err != nil {
			return nil, err
		}
		old, err := readVersion(stream, p.ArchiveKeys())
		if errors.Is(err, archive.ErrCut) || errors.Is(err, archive.ErrDamaged) {
			err = nil // it is judged by as much of it as can be read
		}
		if err == nil && !a.replaces(p, current, old) {
			err = errNotReplaced
		}
		if err != nil {
			return nil, fmt.Errorf("version %s: %w", id, err)
		}
	}
	return versions, nil
}

// archiveVersion is what could be read of one version of an archive.
type archiveVersion struct {
	header archive.Header
	ids    audit.Ranges
}

func readVersion(stream io.ReadCloser, keys []archive.Key) (v archiveVersion, err error) {
	defer stream.Close()
	r, err := archive.NewReader(stream, keys)
	if err != nil {
		return v, err
	}
	var ids []uint64
	for row, rowErr := range r.Rows(archive.SkipBodies) {
		if err = rowErr; err != nil {
			break
		}
		ids = append(ids, row.ID)
	}
	return archiveVersion{r.Header, audit.RangesOf(ids...)}, err
}

// replaces reports whether current is the same archive as old, and lacks only what was purged or has expired.
func (a *Archives) replaces(p *project.Settings, current, old archiveVersion) bool {
	if old.header.Created.IsZero() {
		return true // nothing can be read from it
	}
	if !current.header.SameArchive(old.header) {
		return false
	}
	if p.Archive.Keep.Passed(old.header.Created, a.Deleter.Now()) {
		return true
	}
	for id := range old.ids.All() {
		if !current.ids.Contains(id) && !a.Store.WasPurged(id) {
			return false
		}
	}
	return true
}

func (a *Archives) removeVersions(ctx context.Context, store archive.Versioned, file archive.File, versions []string) error {
	b := deletion.Batch{
		Caller: access.System(), Reason: deletion.AfterRewrite, Channel: a.Store.KnownChannel(file.Folder()),
		Detail: audit.Detail{"file": audit.Text(a.AuditName(file)), KeyOldVersions: audit.Int(len(versions))},
	}
	b.Copies = &deletion.Copies{
		Action: audit.ArchiveDelete,
		// The rewrite kept all that was held.
		Free: func(*projections.Holds) (bool, error) { return true, nil },
		Destroy: func() error {
			for _, id := range versions {
				if err := store.RemoveVersion(ctx, file.Name, id); err != nil {
					return a.recordKept(b, err)
				}
			}
			return nil
		},
	}
	_, err := a.Deleter.Delete(ctx, b)
	return err
}

const awaitOldVersions = "old versions of archives"

// reportOldVersions counts as unsearched each archive in the purge's reach whose earlier versions are still there.
func (a *Archives) reportOldVersions(p *Purge, l Listing) {
	for _, old := range l.oldVersions {
		if listed, known := l.listed[old.Name]; !known || p.mayReach(listed) {
			gap := search.Unsearched{Channel: listed.Channel, File: old.Name, Count: 1, Cause: old.Error()}
			p.archiveGap(gap, a.AuditName(old.File)+": "+gap.Cause)
			p.Await(awaitOldVersions)
		}
	}
}

// checkUnlocked is asked before an audit entry says that something was taken out of an archive.
// A dry run passes over old versions, since a real one first removes those that can go.
func checkUnlocked(ctx context.Context, file archive.File, dryRun bool) error {
	store, versioned := file.Store.(archive.Versioned)
	if !versioned {
		return nil
	}
	err := store.CheckUnlocked(ctx, file.Name)
	if dryRun && errors.Is(err, archive.ErrOldVersion) {
		return nil
	}
	return err
}

// recordKept follows an archive-delete entry whose removal failed with one that says so.
func (a *Archives) recordKept(b deletion.Batch, cause error) error {
	if cause == nil {
		return nil
	}
	kept := auditlog.Entry(b.Caller, audit.ArchiveDelete, b.Channel, audit.Detail{"file": b.Detail["file"]})
	code := "archive-kept"
	if errors.Is(cause, archive.ErrLocked) {
		code = CodeLocked
	}
	return errors.Join(cause, a.Auditor.Record(auditlog.Ended(kept, fault.Errorf(fault.Failed, code, "the archive stays"))))
}

// noteLocked counts as failed the messages that go, and that a locked archive keeps.
func (p *Purge) noteLocked(file *archivedFile, cause error) {
	for _, id := range p.matching(file) {
		p.verdicts[id].locked = true
	}
	answer := p.Answer(KindArchives, KindArchives)
	answer.Notes = append(answer.Notes, file.auditName+": "+cause.Error())
	if errors.Is(cause, archive.ErrOldVersion) {
		p.Await(awaitOldVersions)
	} else {
		p.Await("the end of Object Lock on an archive")
	}
}

// bucketAlarms tries the bucket briefly, so that one which does not answer cannot hold up a status.
func (a *Archives) bucketAlarms(ctx context.Context) []alarm.Alarm {
	p := a.Settings.Current()
	if p.Archive == nil || p.Archive.Connection == "" {
		return nil
	}
	limited, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	marker, err := p.ArchiveStore().Open(limited, volumeMarker)
	if err == nil {
		marker.Close()
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
		return nil
	}
	return []alarm.Alarm{{
		Code:    alarm.ArchiveUnreachable,
		Message: "the archives cannot be reached, so nothing that needs one is deleted: " + err.Error(),
		Hint:    "`ebb validate --connect` tries the connection",
	}}
}
