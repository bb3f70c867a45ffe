package place

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"time"

	"ebb/engine/access"
	"ebb/engine/deletion"
	"ebb/engine/project"
	"ebb/eventlog/audit"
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

// Describe implements Place. A purge never reaches a folder without tenantDirs, so none is owed a search.
func (*Folders) Describe(p *project.Settings) (infos []Info) {
	for _, folder := range looseFolders(p) {
		if folder.TenantDirs {
			infos = append(infos, Info{Name: folder.Name, Kind: KindFolder, Where: p.Where(folder.Dir)})
		}
	}
	return infos
}

// Find implements Place. Loose files say nothing about any message, so they are found as they are removed.
func (*Folders) Find(context.Context, *Purge) error { return nil }

// Remove implements Place. It takes a tenant's loose files, and counts those that can be tied to nobody.
func (f *Folders) Remove(ctx context.Context, p *Purge) error {
	if p.Query.Message != 0 || p.Query.Channel != "" {
		return nil
	}
	settings := f.Settings.Current()
	for _, folder := range looseFolders(settings) {
		if !folder.TenantDirs || !p.Query.ReachesFolders() {
			survey, _ := folder.Survey(ctx, time.Time{}) // it counts what it can reach
			p.Answer(folder.Name, KindFolder).Untied = survey.Files
		} else if err := f.purgeTenant(ctx, p, settings, folder); err != nil {
			return err
		}
	}
	return nil
}

func (f *Folders) usedBefore(p *project.Settings, folder retention.Folder) bool {
	key := event.PlaceListed{Kind: KindFolder, Where: p.Where(folder.Dir)}.Key()
	return projections.Look(f.Store, func(s *event.Checkpoint) bool { return s.Places[key].Used })
}

func (f *Folders) purgeTenant(ctx context.Context, p *Purge, settings *project.Settings, folder retention.Folder) error {
	answers := Answers{Log: f.Deleter.Log, Store: f.Store}
	answer, final, err := answers.Begin(p, folder.Name, KindFolder)
	if err != nil || final {
		return err
	}
	entries, err := os.ReadDir(folder.Dir)
	if errors.Is(err, fs.ErrNotExist) && f.usedBefore(settings, folder) {
		p.CannotSearch(folder.Name, KindFolder, 1, "the folder held files, and is not there: mount it or, if they are gone, make an empty one")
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
		p.CannotSearch(folder.Name, KindFolder, 1, report.Cause)
	}
	var holds []uint64
	if report.Held > 0 {
		if holds, err = f.holdsOn(p.Query.Tenant); err != nil {
			return err
		}
	}
	return answers.End(p, answer, holds, answer.Unsearched == 0)
}

// Expire implements Place.
func (f *Folders) Expire(ctx context.Context, s *Sweep) error {
	options := s.options()
	options.Folders = looseFolders(s.Rules.Project)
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
	return holds.Matching(projections.Subject{Tenant: f.Store.TenantTag(tenant)})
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
			Caller: caller, Reason: reason, Detail: audit.Detail{"folder": audit.Text(files.Folder), "files": audit.Int(files.Count)},
			Copies: &deletion.Copies{Action: audit.RetentionDelete, Free: free, Destroy: func() error { remove(); return nil }},
		})
		return result.Kept, err
	}
}
