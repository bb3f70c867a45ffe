// Package folder is the place of loose files in local folders.
package folder

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"strings"
	"time"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/place/leftovers"
	"ebb/engine/project"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/eventlog/event"
	"ebb/projections"
	"ebb/retention"
)

// Folders is the folders of loose files.
type Folders struct {
	Store    *projections.Store
	Settings *project.Tracker
	Deleter  *deletion.Deleter
	Logger   *slog.Logger
}

// Describe implements place.Place. A purge never reaches a folder without tenantDirs, so none is owed a search.
func (*Folders) Describe(p *project.Settings) (infos []place.Info) {
	for _, folder := range leftovers.OtherFolders(p) {
		if folder.TenantDirs {
			infos = append(infos, place.Info{Name: folder.Name, Kind: place.KindFolder, Where: p.Where(folder.Dir)})
		}
	}
	return infos
}

// Find implements place.Place. Loose files say nothing about any message, so they are found as they are removed.
func (*Folders) Find(context.Context, *place.Purge) error { return nil }

// Remove implements place.Place. It takes a tenant's loose files, and counts those that can be tied to nobody.
func (f *Folders) Remove(ctx context.Context, p *place.Purge) error {
	if p.Query.Message != 0 || p.Query.Channel != "" {
		return nil
	}
	settings := f.Settings.Current()
	for _, folder := range leftovers.OtherFolders(settings) {
		if !folder.TenantDirs || !p.Query.ReachesFolders() {
			survey, _ := folder.Survey(ctx, time.Time{}) // it counts what it can reach
			p.Answer(folder.Name, place.KindFolder).Untied = survey.Files
		} else if err := f.purgeTenant(ctx, p, settings, folder); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folders) usedBefore(p *project.Settings, folder retention.Folder) bool {
	key := event.PlaceListed{Kind: place.KindFolder, Where: p.Where(folder.Dir)}.Key()
	return projections.Look(f.Store, func(s *event.Checkpoint) bool { return s.Places[key].Used })
}

func (f *Folders) purgeTenant(ctx context.Context, p *place.Purge, settings *project.Settings, folder retention.Folder) error {
	answers := place.Answers{Log: f.Deleter.Log, Store: f.Store}
	answer, final, err := answers.Begin(p, folder.Name, place.KindFolder)
	if err != nil || final {
		return err
	}
	entries, err := os.ReadDir(folder.Dir)
	if errors.Is(err, fs.ErrNotExist) && f.usedBefore(settings, folder) {
		p.CannotSearch(folder.Name, place.KindFolder, 1,
			"the folder held files, and is not there: mount it or, if they are gone, make an empty one")
	}
	for _, entry := range entries {
		if entry.Type().IsRegular() {
			answer.Untied++
		}
	}
	options := retention.Options{DryRun: p.Preview, FileGate: f.gate(p.Caller, deletion.ByPurge), Log: f.Logger}
	report, err := folder.PurgeTenant(ctx, p.Query.Tenant, options)
	if err != nil {
		return err
	}
	answer.Erased += report.Files
	answer.Held = report.Held
	answer.Failed = report.Failed
	if report.Skipped != "" {
		p.CannotSearch(folder.Name, place.KindFolder, 1, report.Cause)
	}
	var holds []uint64
	if report.Held > 0 {
		if holds, err = f.holdsOn(p.Query.Tenant); err != nil {
			return err
		}
	}
	return answers.End(p, answer, holds, answer.Unsearched == 0)
}

// Expire implements place.Place.
func (f *Folders) Expire(ctx context.Context, s *place.Sweep) error {
	options := s.Options()
	options.Folders = leftovers.OtherFolders(s.Rules.Project)
	options.FileGate = f.gate(s.Caller, deletion.ByRetention)
	report, err := f.Deleter.Sweep(ctx, nil, options)
	s.Report.Add(report)
	return err
}

func (f *Folders) holdsOn(tenant string) ([]uint64, error) {
	holds, err := f.Store.CurrentHolds()
	if err != nil {
		return nil, err
	}
	return holds.Matching(f.Store.TenantSubject(tenant))
}

// gate hands each batch of files to Delete.
func (f *Folders) gate(caller access.Caller, reason deletion.Reason) retention.FileGate {
	return func(ctx context.Context, files retention.FileBatch, remove func()) (held bool, err error) {
		free := func(*projections.Holds) (bool, error) {
			ids, err := f.holdsOn(files.Tenant)
			return len(ids) == 0, err
		}
		if files.DryRun {
			isFree, err := free(nil)
			return !isFree, err
		}
		result, err := f.Deleter.Delete(ctx, deletion.Batch{
			Caller: caller, Reason: reason,
			Detail: audit.Detail{"folder": audit.Text(files.Folder), "files": audit.Int(files.Count)},
			Copies: &deletion.Copies{Action: audit.RetentionDelete, Free: free, Destroy: func() error { remove(); return nil }},
		})
		return result.Kept, err
	}
}

// CopyOut implements place.Exporter. It takes a tenant's loose files.
func (f *Folders) CopyOut(ctx context.Context, x *place.Export) error {
	if err := f.Remove(ctx, x.Purge); err != nil { // a preview, which says what cannot be searched
		return err
	}
	for _, folder := range leftovers.OtherFolders(f.Settings.Current()) {
		if folder.TenantDirs && x.Query.ReachesFolders() {
			if err := exportFolder(x, folder.Name, folder.Dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				x.CannotSearch(folder.Name, place.KindFolder, 1, disk.WithoutPath(err).Error())
			}
		}
	}
	return nil
}

func exportFolder(x *place.Export, name, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		tenant, _, nested := strings.Cut(path, "/")
		switch {
		case err != nil || path == ".":
			return err
		case tenant != x.Query.Tenant && entry.IsDir():
			return fs.SkipDir
		case !nested || !entry.Type().IsRegular():
			return nil
		}
		file, err := root.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		defer file.Close()
		x.Found(name, place.KindFolder)
		return x.AddFile("folders/"+name, path, file)
	})
}
