package place

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"time"

	"ebb/archive"
	"ebb/engine/alarm"
	"ebb/engine/fault"
	"ebb/engine/project"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/internal/plural"
	"ebb/projections"
)

// volumeMarker is a file in every store that Ebb has archived to. Without it, an empty folder may be a bare mount point.
const volumeMarker = ".ebb-archives"

const hintMissing = "put it back in its channel's archive folder or, if it is lost for good, run `ebb archive forget FILE --reason TEXT`"

// A Listing is the archive store held against the inventory.
type Listing struct {
	// Files is all that the store has, oldest first.
	Files []archive.File
	// Missing is what the inventory has and the store lacks. Forgotten is those that an operator gave up.
	Missing, Forgotten []event.ArchiveListed
	// Err is why the store may have more than Files.
	Err error
	// ListErr is set, with Err, if the listing itself failed. Nothing then counts as missing.
	ListErr error

	// stamps has, by its name, the stamp of each file that is known to be the archive which the name says.
	stamps map[string]string
	// misnamed has the last part of each name under which the store has another archive than the one it was given to.
	misnamed map[string]bool
	// listed has the inventory's entry for each file that has one, by the file's name.
	listed map[string]event.ArchiveListed
	// oldVersions is those that Tidy could not remove.
	oldVersions []oldVersions
	misplaced   []archive.Misplaced
}

// ListArchives holds a project's archive store against an inventory.
func ListArchives(ctx context.Context, p *project.Settings, inventory []event.ArchiveListed) Listing {
	l := Listing{listed: map[string]event.ArchiveListed{}, misnamed: map[string]bool{}}
	if store := p.ArchiveStore(); store != nil {
		l.Files, l.stamps, l.ListErr = archive.AllStamped(ctx, store)
		l.Err = l.ListErr
	}
	unfound := make(map[string]event.ArchiveListed, len(inventory))
	for _, listed := range inventory {
		unfound[path.Base(listed.File)] = listed
	}
	var renamed []archive.File
	for _, file := range l.Files {
		listed, known := unfound[path.Base(file.Name)]
		_, own := archive.NamedAt(file.Name)
		switch {
		case known && l.isAnother(ctx, p, file, listed):
			l.misnamed[path.Base(file.Name)] = true
			renamed = append(renamed, file)
		case known:
			l.listed[file.Name] = listed
			delete(unfound, path.Base(file.Name))
		case !own:
			renamed = append(renamed, file)
		}
	}
	l.findRenamed(ctx, p, renamed, unfound)
	for _, listed := range inventory {
		if _, lacking := unfound[path.Base(listed.File)]; lacking {
			l.addAbsent(ctx, p.ArchiveStore(), listed)
		}
	}
	return l
}

// isAnother reports whether a file's header shows that it is not the archive which the inventory has under its name.
// It opens only a file that has changed since that was last checked.
func (l *Listing) isAnother(ctx context.Context, p *project.Settings, file archive.File, listed event.ArchiveListed) bool {
	if listed.Stamp != "" && listed.Stamp == l.stamps[file.Name] {
		return false
	}
	header, err := file.Header(ctx, p.ArchiveKeys())
	another := err == nil && (header.Contradicts(file.Name) || header.Channel != listed.Channel)
	if another || err != nil { // whoever reads it reports the error
		delete(l.stamps, file.Name)
	}
	return another
}

// addAbsent files an archive that is on the inventory, and was not in the store.
func (l *Listing) addAbsent(ctx context.Context, store archive.Store, listed event.ArchiveListed) {
	_, inBucket := store.(archive.Versioned)
	switch {
	case listed.Forgotten != 0:
		l.Forgotten = append(l.Forgotten, listed)
	case l.ListErr != nil:
	case l.misnamed[path.Base(listed.File)]:
		l.Missing = append(l.Missing, listed)
	case listed.Unconfirmed && inBucket:
		// An upload that a stop cut short leaves no trace, so nobody can be asked to bring this one back.
		l.Forgotten = append(l.Forgotten, listed)
	case listed.Unconfirmed && (exists(ctx, store, listed.File+archive.DraftSuffix) || exists(ctx, store, listed.File)):
		// It never got its name, or got it only after the store was listed.
	default:
		l.Missing = append(l.Missing, listed)
	}
}

func exists(ctx context.Context, store archive.Store, name string) bool {
	if store == nil {
		return false
	}
	file, err := store.Open(ctx, name)
	return err == nil && file.Close() == nil
}

// Digest changes when an archive goes missing, comes back or is forgotten, and when the store can be listed again.
func (l Listing) Digest() string {
	sum := sha256.New()
	fmt.Fprintln(sum, l.Err != nil, len(l.Forgotten))
	for _, listed := range l.Missing {
		fmt.Fprintln(sum, listed.File)
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// findRenamed knows an archive that someone renamed by its header, which has the time that its name had.
func (l *Listing) findRenamed(
	ctx context.Context, p *project.Settings, renamed []archive.File, unfound map[string]event.ArchiveListed,
) {
	if len(renamed) == 0 {
		return
	}
	type origin struct {
		channel string
		created int64
	}
	names := map[origin]string{}
	for name, listed := range unfound {
		at, _ := archive.NamedAt(name)
		names[origin{listed.Channel, at.UnixMilli()}] = name
	}
	for _, file := range renamed {
		header, err := file.Header(ctx, p.ArchiveKeys())
		name := names[origin{header.Channel, header.Created.UnixMilli()}]
		if listed, ok := unfound[name]; ok && err == nil {
			l.listed[file.Name] = listed
			delete(unfound, name)
		}
	}
}

// Problems names each missing archive, and a store that could not be listed.
func (l Listing) Problems(p *project.Settings) (problems []fault.Problem) {
	if l.Err != nil {
		problems = append(problems, fault.Problem{
			Part: "archives", File: archivesAt(p), Code: "archive-unreadable", Message: l.Err.Error(),
		})
	}
	for _, listed := range l.Missing {
		problems = append(problems, fault.Problem{
			Part: "archives", File: listed.File, Code: alarm.ArchiveMissing, Message: l.whyMissing(p, listed),
			Hint: hintMissing,
		})
	}
	for _, old := range l.oldVersions {
		problems = append(problems, fault.Problem{
			Part: "archives", File: old.Name, Code: "archive-old-version", Message: old.Error(),
			Hint: "`ebb retention` removes it, unless it is locked or the current version is damaged, deleted or another archive",
		})
	}
	for _, file := range l.misplaced {
		problems = append(problems, fault.Problem{
			Part: "archives", File: file.Name, Code: "archive-misplaced", Message: whyMisplaced, Hint: hintMisplaced,
		})
	}
	return problems
}

func (l Listing) whyMissing(p *project.Settings, listed event.ArchiveListed) string {
	if l.misnamed[path.Base(listed.File)] {
		return "Ebb wrote this archive, and the file under its name in " + archivesAt(p) + " is another archive"
	}
	if p.Archive == nil {
		return "Ebb wrote this archive, and the project no longer has an archive folder"
	}
	return "Ebb wrote this archive, and it is not in " + archivesAt(p)
}

func archivesAt(p *project.Settings) string { return p.Where(p.ArchiveStore().Locate("")) }

// ArchivePlace is the inventory's entry for an archive store that Ebb has written to.
func ArchivePlace(p *project.Settings) event.PlaceListed {
	return event.PlaceListed{Kind: KindArchives, Name: KindArchives, Where: archivesAt(p), Used: true}
}

// List holds the archive store against the inventory. Outside Maintain, it may not show the latest change.
func (a *Archives) List(ctx context.Context) (Listing, error) {
	p := a.Settings.Current()
	inventory, err := a.Store.Archives()
	if err != nil {
		return Listing{}, err
	}
	l := ListArchives(ctx, p, inventory)
	if len(l.Missing) > 0 {
		// One may have been removed meanwhile. It then left the inventory before it left the store.
		if inventory, err = a.Store.Archives(); err != nil {
			return l, err
		}
		still := map[string]bool{}
		for _, listed := range inventory {
			still[listed.File] = true
		}
		l.Missing = slices.DeleteFunc(l.Missing, func(listed event.ArchiveListed) bool { return !still[listed.File] })
	}
	if l.Err == nil && p.Archive != nil {
		l.Err = a.FindMarker(ctx, p)
	}
	// Where archives are missing, naming them says it all.
	if l.Err == nil && p.Archive != nil && len(l.listed)+len(l.Missing) == 0 {
		_, l.Err = a.findVolume(ctx, p)
	}
	return l, nil
}

// StoreAlarms says whether the archive store answers, and what is missing from it.
func (a *Archives) StoreAlarms(ctx context.Context) (alarms []alarm.Alarm, reachable bool) {
	if alarms := a.bucketAlarms(ctx); len(alarms) > 0 {
		return alarms, false
	}
	switch l, err := a.List(ctx); {
	case err != nil: // a failing store has an alarm of its own
	case len(l.Missing) > 0:
		count := plural.Count(len(l.Missing), "archive is", "archives are")
		alarms = append(alarms, alarm.Alarm{
			Code: alarm.ArchiveMissing, Hint: "`ebb archive list` names each; " + hintMissing,
			Message: fmt.Sprintf("%s missing, the oldest being %s", count, l.Missing[0].File),
		})
	case l.ListErr != nil && ctx.Err() == nil:
		alarms = append(alarms, alarm.Alarm{
			Code: alarm.ArchiveUnreachable, Message: "the archives cannot be listed: " + disk.WithoutPath(l.ListErr).Error(),
		})
	case errors.Is(l.Err, errOtherVolume):
		alarms = append(alarms, alarm.Alarm{Code: alarm.ArchiveMissing, Message: l.Err.Error()})
	}
	return alarms, true
}

// findVolume reports whether the store has its marker. It fails if Ebb has archived there and the marker is gone.
func (a *Archives) findVolume(ctx context.Context, p *project.Settings) (marked bool, err error) {
	marker, err := p.ArchiveStore().Open(ctx, volumeMarker)
	switch {
	case err == nil:
		return true, marker.Close()
	case !errors.Is(err, fs.ErrNotExist):
		return false, err
	case a.usedBefore(p):
		return false, fmt.Errorf("%w: mount it or, if its archives are lost for good, make an empty file %s",
			errOtherVolume, p.ArchiveStore().Locate(volumeMarker))
	}
	return false, nil
}

var errOtherVolume = errors.New("the archive folder is not the one that Ebb has written to")

func (a *Archives) usedBefore(p *project.Settings) bool {
	key := ArchivePlace(p).Key()
	return projections.Look(a.Store, func(s *event.Checkpoint) bool { return s.Places[key].Used })
}

// claimVolume marks the store before its first archive, and refuses one that has lost its marker with all its archives.
func (a *Archives) claimVolume(ctx context.Context, p *project.Settings) error {
	marked, err := a.findVolume(ctx, p)
	if errors.Is(err, errOtherVolume) {
		// The archives may have been copied here without it.
		if l, listErr := a.List(ctx); listErr == nil && len(l.listed) > 0 {
			err = nil
		}
	}
	if err == nil && !marked {
		err = archive.Put(ctx, p.ArchiveStore(), volumeMarker, []byte("Ebb writes archives here only while this file is here.\n"))
	}
	if err != nil || a.usedBefore(p) {
		return err
	}
	return errors.Join(a.Log.Append(new(ArchivePlace(p))), a.Store.Applied())
}

// Tidy is List for a caller inside Maintain that may change things. It removes the drafts that a stop left, and puts on
// the inventory the archives that it lacks: those of format 1, of a stop before their entry, or newer than a backup.
func (a *Archives) Tidy(ctx context.Context) (Listing, error) {
	p := a.Settings.Current()
	l, err := a.List(ctx)
	if err != nil || p.Archive == nil {
		return l, err
	}
	if err := a.Log.Leading(ctx); err != nil {
		return l, err
	}
	if _, err := archive.RemoveDrafts(ctx, a.Writable()); l.Err == nil {
		l.Err = err
	}
	returned, err := a.takeBack(l)
	if err != nil {
		return l, err
	}
	if err := errors.Join(a.Log.Append(append(returned, l.TakeIn(ctx, p)...)...), a.Store.Applied()); err != nil {
		return l, err
	}
	if l.Err == nil {
		l.Err = a.removeOldVersions(ctx, &l, p)
	}
	if len(l.listed) > 0 && l.Err == nil {
		// A store that cannot be written to can still be searched, and the next archive reports it.
		_ = a.claimVolume(ctx, p)
	}
	return l, ctx.Err()
}

// TakeIn returns the events that put on the inventory the archives that the store has and it lacks,
// and the stamps of those that have changed.
func (l Listing) TakeIn(ctx context.Context, p *project.Settings) []event.Event {
	var found []event.Event
	for _, file := range l.Files {
		listed, known := l.listed[file.Name]
		stamp := listed.Stamp
		if path.Base(listed.File) == path.Base(file.Name) {
			stamp = cmp.Or(l.stamps[file.Name], stamp)
		}
		if known && !listed.Unconfirmed && listed.Stamp == stamp {
			continue
		}
		if !known {
			// A name that someone chose may be an identifier, and a file that does not open may be another project's.
			_, own := archive.NamedAt(file.Name)
			header, err := file.Header(ctx, p.ArchiveKeys())
			if !own || err != nil || header.Contradicts(file.Name) || l.misnamed[path.Base(file.Name)] {
				continue
			}
			listed = event.ArchiveListed{File: header.Channel + "/" + path.Base(file.Name), Channel: header.Channel}
			stamp = l.stamps[file.Name]
		}
		listed.Changed = listed.Changed || !known || listed.Stamp != "" && listed.Stamp != stamp
		listed.Unconfirmed = false
		listed.Stamp = stamp
		l.listed[file.Name] = listed
		found = append(found, &listed)
	}
	return found
}

// Oldest returns when the oldest archive on the inventory or in the store was written.
func (l Listing) Oldest(ctx context.Context, p *project.Settings) (oldest time.Time) {
	if len(l.Files) > 0 {
		header, _ := l.Files[0].Header(ctx, p.ArchiveKeys()) // `archive verify` names one that cannot be read
		oldest = header.Created
	}
	if len(l.Missing) > 0 {
		if at, _ := archive.NamedAt(l.Missing[0].File); oldest.IsZero() || at.Before(oldest) {
			oldest = at
		}
	}
	return oldest
}
