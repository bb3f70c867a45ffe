package place

import (
	"context"
	"path"
	"slices"
	"strings"

	"ebb/archive"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/crash"
	"ebb/eventlog/event"
)

// Writable returns the store for new archives, or nil if the project has none.
func (a *Archives) Writable() archive.Store {
	p := a.Settings.Current()
	if p.Archive == nil {
		return nil
	}
	return listingStore{Store: p.ArchiveStore(), archives: a, settings: p}
}

// listingStore checks its volume before each new file. It puts an archive on the inventory before the file gets its
// name, so that no stop leaves an archive that the log does not know.
type listingStore struct {
	archive.Store
	archives *Archives
	settings *project.Settings
}

func (s listingStore) Put(ctx context.Context, name string) (archive.Draft, error) {
	if err := s.archives.claimVolume(ctx, s.settings); err != nil {
		return nil, err
	}
	draft, err := s.Store.Put(ctx, name)
	if _, isArchive := archive.NamedAt(name); err != nil || !isArchive {
		return draft, err
	}
	return &listingDraft{Draft: draft, log: s.archives.Log, name: name}, nil
}

// Delete takes an unconfirmed archive off the inventory before it removes the file, or the draft that shows
// that the file was never there.
func (s listingStore) Delete(ctx context.Context, name string) error {
	file := strings.TrimSuffix(name, archive.DraftSuffix)
	if _, isArchive := archive.NamedAt(file); !isArchive {
		return s.Store.Delete(ctx, name)
	}
	inventory, err := s.archives.Store.Archives()
	if slices.ContainsFunc(inventory, func(listed event.ArchiveListed) bool { return listed.Unconfirmed && listed.File == file }) {
		err = s.archives.Log.Append(&event.ArchiveRemoved{File: file})
	}
	if err != nil {
		return err
	}
	return s.Store.Delete(ctx, name)
}

type listingDraft struct {
	archive.Draft
	log  *eventlog.Log
	name string
	// mayBeListed is set if the commit that lists the archive failed, since it may have landed all the same.
	mayBeListed bool
}

func (d *listingDraft) Publish() error {
	if err := d.log.Append(&event.ArchiveListed{File: d.name, Channel: path.Dir(d.name), Unconfirmed: true}); err != nil {
		d.mayBeListed = true
		return err
	}
	crash.At("archive.listed")
	return d.Draft.Publish()
}

// Discard leaves a draft that may be listed to the next sweep, which takes it off the inventory first.
func (d *listingDraft) Discard() error {
	if d.mayBeListed {
		return nil
	}
	return d.Draft.Discard()
}
