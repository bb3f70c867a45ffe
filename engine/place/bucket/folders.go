package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"ebb/archive"
	"ebb/engine/config"
	"ebb/engine/connection/filesystem"
	"ebb/engine/deletion"
	"ebb/engine/place"
	"ebb/engine/project"
	"ebb/eventlog"
	"ebb/eventlog/audit"
	"ebb/eventlog/disk"
	"ebb/projections"
	"ebb/retention"
)

// Folders is the items of `folders` that have a connection, as a place.Place.
type Folders struct {
	Log      *eventlog.Log
	Store    *projections.Store
	Settings *project.Tracker
	Deleter  *deletion.Deleter
	Logger   *slog.Logger
	// HeldByRows returns those of some files that a held row of a table names, each with the ids of the holds.
	HeldByRows func(ctx context.Context, p *project.Settings, folder Location, names []string, holds *projections.Holds) (map[string][]uint64, error)
}

func locationOf(f config.Folder) Location { return remoteLocation(f.Remote.(filesystem.Remote), f.Dir) }

// Path tells one of the Location's files from any other file.
func (l Location) Path(name string) string { return l.Where + "/" + name }

// OverlapsAny reports whether a file could lie both within the Location and within one of the folders.
func (l Location) OverlapsAny(folders []config.Folder) bool {
	return slices.ContainsFunc(folders, func(f config.Folder) bool { return l.Overlaps(locationOf(f)) })
}

func init() { project.AddGuard(guard) }

// accepted is what the log keeps of a folder's settings.
type accepted struct {
	Where      string           `json:"where"`
	After      retention.Period `json:"after"`
	TenantDirs bool             `json:"tenantDirs"`
}

// guard makes a folder wait for consent if it is new, or could lose a file that it kept before.
func guard(p *config.Project, l *project.Ledger) {
	for _, f := range p.RemoteFolders {
		key, now := "buckets/"+f.Name, accepted{locationOf(f).Where, f.After, f.TenantDirs}
		var before accepted
		var change string
		switch {
		case !l.Recorded(key, &before):
			change = "the folder is new"
		case now.Where != before.Where:
			change = "it is another place, " + now.Where
		case now.After < before.After:
			change = "its period is shorter"
		case now.TenantDirs != before.TenantDirs:
			change = "`tenantDirs`, by which holds and purges find a tenant's files, has changed"
		}
		if change != "" && !l.Accepted(f.Name) {
			l.Wait(project.Waiting{Name: f.Name, Code: project.RuleWaiting, Change: change, Stops: true})
		} else {
			l.Record(key, now)
		}
	}
}

// Describe implements place.Place. A purge never reaches a folder without tenantDirs, so none is owed a search.
func (*Folders) Describe(p *project.Settings) (places []place.Info) {
	for _, f := range p.RemoteFolders {
		if f.TenantDirs {
			places = append(places, place.Info{Name: f.Name, Kind: place.KindBucket, Where: f.Remote.String() + "/" + f.Dir})
		}
	}
	return places
}

// tenantOf returns the tenant whose subfolder a file is in, or "".
func tenantOf(f config.Folder, name string) string {
	if tenant, _, nested := strings.Cut(name, "/"); nested && f.TenantDirs {
		return tenant
	}
	return ""
}

// startOf returns the folder below which a tenant's files are, and what precedes their paths from there in their names.
func startOf(files remoteFiles, f config.Folder, tenant string) (dir, prefix string) {
	// A bucket has no links, and minds case, so there the tenant's prefix finds that tenant alone.
	if tenant != "" && strings.HasPrefix(f.Remote.Root(), "s3:") && fs.ValidPath(tenant) && tenant != "." {
		return files.path(tenant), tenant + "/"
	}
	return f.Dir, ""
}

// walk visits a folder's files, or those of one tenant. An archive is never among them.
func walk(ctx context.Context, files remoteFiles, f config.Folder, tenant string, visit func(filesystem.Info) error) error {
	dir, prefix := startOf(files, f, tenant)
	return disk.WithoutPath(files.Walk(ctx, dir, func(file filesystem.Info) error {
		file.Name = prefix + file.Name
		if (tenant != "" && tenantOf(f, file.Name) != tenant) || strings.Contains(file.Name, archive.Extension) {
			return nil
		}
		return visit(file)
	}))
}

func isDue(f config.Folder, file filesystem.Info, now time.Time) bool {
	return file.Modified > 0 && f.After.Passed(time.Unix(0, file.Modified), now)
}

// Survey counts a folder's files, or those of one tenant.
func Survey(ctx context.Context, f config.Folder, tenant string, now time.Time) (survey retention.FolderSurvey, err error) {
	files, err := locationOf(f).dial()
	if err != nil {
		return survey, err
	}
	defer files.Close()
	err = walk(ctx, files, f, tenant, func(file filesystem.Info) error {
		if modified := time.Unix(0, file.Modified).UTC(); survey.Files == 0 || modified.Before(survey.Oldest) {
			survey.Oldest = modified
		}
		survey.Files++
		survey.Bytes += file.Size
		if isDue(f, file, now) {
			survey.Overdue++
		}
		return nil
	})
	return survey, err
}

// pass removes a folder's files that are due or, given a tenant, all of that tenant's.
type pass struct {
	*Folders
	rules   *project.Settings
	folder  config.Folder
	tenant  string
	now     time.Time
	batch   deletion.Batch
	dry     bool
	counted *place.CountedFiles

	files   remoteFiles
	waiting []filesystem.Info // all of one tenant
	report  retention.FolderReport
	holds   []uint64
	// fault is why the last of the failed files could not be removed.
	fault error
}

func (p *pass) run(ctx context.Context) (err error) {
	if p.files, err = locationOf(p.folder).dial(); err != nil {
		return err
	}
	defer p.files.Close()
	location := locationOf(p.folder)
	err = walk(ctx, p.files, p.folder, p.tenant, func(file filesystem.Info) error {
		if (p.tenant == "" && !isDue(p.folder, file, p.now)) || p.counted.Has(location.Path(file.Name)) {
			return nil
		}
		otherTenant := len(p.waiting) > 0 && tenantOf(p.folder, p.waiting[0].Name) != tenantOf(p.folder, file.Name)
		if otherTenant || len(p.waiting) == retention.BatchSize {
			if err := p.flush(ctx); err != nil {
				return err
			}
		}
		p.waiting = append(p.waiting, file)
		return nil
	})
	if err != nil {
		return err
	}
	if err := p.flush(ctx); err != nil {
		return err
	}
	return p.removeMarkers(ctx)
}

// removeMarkers removes the empty objects that stand for a purged tenant's folders, since they carry its name. They
// wait for the last of its files, and are not counted among those that went.
func (p *pass) removeMarkers(ctx context.Context) error {
	server, hasMarkers := p.files.Server.(filesystem.Marked)
	if !hasMarkers || p.tenant == "" || p.dry || p.report.Held+p.report.Failed > 0 {
		return nil
	}
	dir, prefix := startOf(p.files, p.folder, p.tenant)
	found, err := server.Markers(ctx, dir)
	var names []string
	for _, name := range found {
		if tenantOf(p.folder, prefix+name) == p.tenant {
			names = append(names, prefix+name)
		}
	}
	if err != nil || len(names) == 0 {
		return disk.WithoutPath(err)
	}
	b := p.batch
	b.Detail = audit.Detail{"folder": audit.Text(p.folder.Name), "markers": audit.Int(len(names))}
	maps.Copy(b.Detail, p.batch.Detail)
	b.Copies = &deletion.Copies{
		Action: audit.RetentionDelete,
		Free: func(holds *projections.Holds) (bool, error) {
			ids, err := holds.Matching(p.Store.TenantSubject(p.tenant))
			p.keptBy(ids)
			return len(ids) == 0, err
		},
		Destroy: func() error { return disk.WithoutPath(p.files.erase(ctx, names)) },
	}
	result, err := p.Deleter.DeleteMaintaining(ctx, b)
	if result.Kept {
		p.report.Held += len(names)
	}
	return err
}

// flush hands the waiting files to Delete, and does so again if the holds change on the way.
func (p *pass) flush(ctx context.Context) error {
	files := p.waiting
	p.waiting = nil
	for len(files) > 0 {
		holds, err := p.Store.CurrentHolds()
		if err != nil {
			return err
		}
		if files, err = p.withoutHeld(ctx, files, holds); err != nil {
			return err
		}
		if p.dry {
			p.count(files, func(string) bool { return true })
			return nil
		}
		files, err = p.stillDue(ctx, files)
		if err != nil || len(files) == 0 {
			return err
		}
		if kept, err := p.delete(ctx, files, holds); err != nil || !kept {
			return err
		}
	}
	return nil
}

// withoutHeld counts and leaves out the files that a hold on their tenant, or a held row, keeps.
func (p *pass) withoutHeld(ctx context.Context, files []filesystem.Info, holds *projections.Holds) ([]filesystem.Info, error) {
	ofTenant, err := holds.Matching(p.Store.TenantSubject(tenantOf(p.folder, files[0].Name)))
	if err != nil {
		return nil, err
	}
	if len(ofTenant) > 0 {
		p.report.Held += len(files)
		p.keptBy(ofTenant)
		return nil, nil
	}
	byRows, err := p.HeldByRows(ctx, p.rules, locationOf(p.folder), namesOf(files), holds)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(file filesystem.Info) bool {
		ids, held := byRows[file.Name]
		if held {
			p.report.Held++
			p.keptBy(ids)
		}
		return held
	}), nil
}

func (p *pass) keptBy(holds []uint64) {
	p.holds = append(p.holds, holds...)
	slices.Sort(p.holds)
	p.holds = slices.Compact(p.holds)
}

// delete keeps the files if the holds are no longer those that they were checked against.
func (p *pass) delete(ctx context.Context, files []filesystem.Info, checked *projections.Holds) (kept bool, err error) {
	b := p.batch
	b.Detail = audit.Detail{"folder": audit.Text(p.folder.Name), "files": audit.Int(len(files))}
	maps.Copy(b.Detail, p.batch.Detail)
	b.Copies = &deletion.Copies{
		Action:  audit.RetentionDelete,
		Free:    func(holds *projections.Holds) (bool, error) { return holds == checked, nil },
		Destroy: func() error { return p.erase(ctx, files) },
	}
	result, err := p.Deleter.DeleteMaintaining(ctx, b)
	return result.Kept, err
}

// stillDue leaves out of a sweep the files that were written again since they were listed.
func (p *pass) stillDue(ctx context.Context, files []filesystem.Info) ([]filesystem.Info, error) {
	if p.tenant != "" {
		return files, nil
	}
	err := p.files.statAll(ctx, namesOf(files), func(i int, now filesystem.Info, err error) error {
		if errors.Is(err, fs.ErrNotExist) {
			return nil // only old versions of it are left
		}
		files[i].Modified = now.Modified
		return err
	})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(files, func(file filesystem.Info) bool { return !isDue(p.folder, file, p.now) }), nil
}

func namesOf(files []filesystem.Info) []string {
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = file.Name
	}
	return names
}

func (p *pass) erase(ctx context.Context, files []filesystem.Info) error {
	gone, err := erase(ctx, p.files, namesOf(files))
	p.count(files, func(name string) bool { return gone[name] })
	if filesystem.IsOutage(err) {
		return err
	}
	p.fault = cmp.Or(err, p.fault)
	return nil
}

func (p *pass) count(files []filesystem.Info, gone func(name string) bool) {
	for _, file := range files {
		if gone(file.Name) {
			p.report.Files++
			p.report.Bytes += file.Size
		} else {
			p.report.Failed++
		}
	}
}

// Expire implements place.Place. A fault stops that folder alone.
func (f *Folders) Expire(ctx context.Context, s *place.Sweep) error {
	for _, folder := range s.Rules.Project.RemoteFolders {
		if s.Rules.Project.Waits(folder.Name, project.RuleWaiting) {
			continue
		}
		p := &pass{Folders: f, rules: s.Rules.Project, folder: folder, now: s.Report.At, dry: s.Report.DryRun, counted: &s.Counted}
		p.batch = deletion.Batch{Caller: s.Caller, Reason: deletion.ByRetention}
		p.report = retention.FolderReport{Name: folder.Name, Before: folder.After.Cutoff(p.now)}
		var err error
		if folder.After.Finite() {
			err = p.run(ctx)
		}
		if err = cmp.Or(err, p.fault); err != nil && ctx.Err() == nil {
			p.report.Skip = retention.Skip{Skipped: retention.CodeFolder, Cause: err.Error()}
			f.Logger.Warn("retention-skipped", "folder", folder.Name, "code", retention.CodeFolder, "error", err)
		}
		s.Report.Add(retention.Report{Folders: []retention.FolderReport{p.report}})
	}
	return ctx.Err()
}

// Find implements place.Place. Loose files say nothing about any message, so they are found as they are removed.
func (*Folders) Find(context.Context, *place.Purge) error { return nil }

// inReach returns the folders in which a selector can pick a tenant's files, and answers for the others.
func (f *Folders) inReach(p *place.Purge) (folders []config.Folder) {
	if p.Query.Message != 0 || p.Query.Channel != "" {
		return nil
	}
	for _, folder := range f.Settings.Current().RemoteFolders {
		if folder.TenantDirs && p.Query.ReachesFolders() {
			folders = append(folders, folder)
		} else {
			p.Answer(folder.Name, place.KindBucket).Notes = []string{"its files cannot be tied to anyone this way"}
		}
	}
	return folders
}

// Remove implements place.Place. It takes a tenant's files, however new.
func (f *Folders) Remove(ctx context.Context, purge *place.Purge) error {
	answers := place.Answers{Log: f.Log, Store: f.Store}
	for _, folder := range f.inReach(purge) {
		answer, final, err := answers.Begin(purge, folder.Name, place.KindBucket)
		switch {
		case err != nil:
			return err
		case final:
			continue
		case f.Settings.Current().Waits(folder.Name, project.RuleWaiting):
			purge.CannotSearch(folder.Name, place.KindBucket, 1, "the folder waits for `ebb retention --accept`")
			continue
		}
		p := &pass{Folders: f, rules: f.Settings.Current(), folder: folder, tenant: purge.Query.Tenant, dry: purge.Preview, counted: &purge.Counted}
		p.batch = deletion.Batch{Caller: purge.Caller, Reason: deletion.ByPurge, Detail: purge.BatchDetail()}
		err = p.run(ctx)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		answer.Erased += p.report.Files
		answer.Held, answer.Failed = p.report.Held, p.report.Failed
		if p.fault != nil {
			answer.Notes = append(answer.Notes, p.fault.Error())
		}
		if err != nil {
			purge.CannotSearch(folder.Name, place.KindBucket, 1, err.Error())
		}
		if err := answers.End(purge, answer, p.holds, err == nil); err != nil {
			return err
		}
	}
	return nil
}

// CopyOut implements place.Exporter.
func (f *Folders) CopyOut(ctx context.Context, x *place.Export) error {
	for _, folder := range f.inReach(x.Purge) {
		x.Answer(folder.Name, place.KindBucket)
		if err := export(ctx, x, folder); err != nil {
			x.CannotSearch(folder.Name, place.KindBucket, 1, err.Error())
		}
	}
	return nil
}

func export(ctx context.Context, x *place.Export, folder config.Folder) error {
	files, err := locationOf(folder).dial()
	if err != nil {
		return err
	}
	defer files.Close()
	return walk(ctx, files, folder, x.Query.Tenant, func(file filesystem.Info) error {
		return read(ctx, files, file.Name, func(name string, content io.Reader) error {
			x.Found(folder.Name, place.KindBucket)
			return x.AddFile("folders/"+folder.Name, name, content)
		})
	})
}
