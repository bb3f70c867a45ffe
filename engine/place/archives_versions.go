package place

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/alarm"
	"ebb/engine/project"
	"ebb/engine/search"
	"ebb/eventlog/event"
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
)

// withOldVersions returns the archives of which a bucket has an earlier version. A missing or forgotten one is left out,
// since it is named as such.
func (l *Listing) withOldVersions(ctx context.Context, store archive.Versioned) (files []archive.File, err error) {
	names, err := store.WithOldVersions(ctx)
	absent := slices.Concat(l.Missing, l.Forgotten)
	for _, name := range names {
		sameFile := func(listed event.ArchiveListed) bool { return path.Base(listed.File) == path.Base(name) }
		if strings.HasSuffix(name, archive.Extension) && !slices.ContainsFunc(absent, sameFile) {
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

// removeOldVersions finishes the rewrites that a stop or a lock cut short. An old version may be the only good one,
// so it goes only if the current one is whole.
func (l *Listing) removeOldVersions(ctx context.Context, p *project.Settings) error {
	store, versioned := p.ArchiveStore().(archive.Versioned)
	if !versioned {
		return nil
	}
	files, err := l.withOldVersions(ctx, store)
	for _, file := range files {
		var cause error
		for _, cause = range file.Rows(ctx, p.ArchiveKeys(), archive.SkipBodies) {
			if cause != nil {
				break
			}
		}
		if cause == nil {
			cause = store.RemoveOldVersions(ctx, file.Name)
		} else if errors.Is(cause, fs.ErrNotExist) {
			cause = errDeletedByHand
		}
		if cause != nil {
			l.oldVersions = append(l.oldVersions, oldVersions{file, cause})
		}
	}
	return err
}

// reportOldVersions counts as unsearched each archive in the purge's reach whose earlier versions are still there.
func (a *Archives) reportOldVersions(p *Purge, l Listing) {
	for _, old := range l.oldVersions {
		if listed, known := l.listed[old.Name]; !known || p.mayReach(listed) {
			gap := search.Unsearched{Channel: listed.Channel, File: old.Name, Count: 1, Cause: old.Error()}
			p.archiveGap(gap, a.AuditName(old.File)+": "+gap.Cause)
			p.Await("old versions of archives")
		}
	}
}

// checkUnlocked is asked before an audit entry says that something was taken out of an archive.
func checkUnlocked(ctx context.Context, file archive.File) error {
	if store, versioned := file.Store.(archive.Versioned); versioned {
		return store.CheckUnlocked(ctx, file.Name)
	}
	return nil
}

// noteLocked counts as failed the messages that go, and that a locked archive keeps.
func (p *Purge) noteLocked(file *archivedFile, cause error) {
	for _, id := range p.matching(file) {
		p.verdicts[id].locked = true
	}
	answer := p.Answer(KindArchives, KindArchives)
	answer.Notes = append(answer.Notes, file.auditName+": "+cause.Error())
	p.Await("the end of Object Lock on an archive")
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
