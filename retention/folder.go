package retention

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Folder is a rule for loose files: each goes After it was last modified. A
// sweep removes only regular files, and leaves links and subfolders in place.
// A Dir that does not exist has no files.
type Folder struct {
	Name  string
	Dir   string
	After Period
	// TenantDirs says that each subfolder of Dir is named after a tenant.
	TenantDirs bool
}

// FileBatch is some files of one tenant that are about to be removed.
type FileBatch struct {
	Folder string
	// Tenant is "" for files outside a tenant's subfolder. It is for checking
	// holds, and must not reach a log.
	Tenant string
	Count  int
	// DryRun asks only whether they are held: nothing is to be audited.
	DryRun bool
}

// FileGate lets the caller decide a batch under a lock of its own. If a hold
// covers the batch it reports held. Otherwise it writes the audit entry and,
// if that succeeds, calls remove before it lets go of the lock.
type FileGate func(ctx context.Context, batch FileBatch, remove func()) (held bool, err error)

// FolderSurvey is what a Folder holds.
type FolderSurvey struct {
	Files   int       `json:"files"`
	Bytes   int64     `json:"bytes"`
	Overdue int       `json:"overdue"`
	Oldest  time.Time `json:"oldest,omitzero"`
}

// Survey counts the folder's files. With an error, it counts those it could reach.
func (f Folder) Survey(ctx context.Context, now time.Time) (survey FolderSurvey, err error) {
	err = f.open(func(root *os.Root) error {
		w := walker{enter: everyTenant, visit: func(file looseFile) error {
			if !file.Mode().IsRegular() {
				return nil
			}
			if survey.Files == 0 || file.ModTime().Before(survey.Oldest) {
				survey.Oldest = file.ModTime().UTC()
			}
			survey.Files++
			survey.Bytes += file.Size()
			if f.After.Passed(file.ModTime(), now) {
				survey.Overdue++
			}
			return nil
		}}
		err := w.walk(ctx, root, "", "")
		return cmp.Or(err, w.unreadable)
	})
	return survey, err
}

// PurgeTenant removes all that is in the tenant's subfolder, however new, and
// then the subfolder. Of o it uses DryRun, Lock, FileGate and Log. The error
// is only ever ctx's; what was left is Held, Failed or Skipped.
func (f Folder) PurgeTenant(ctx context.Context, tenant string, o Options) (FolderReport, error) {
	if !f.TenantDirs {
		return FolderReport{Name: f.Name}, nil
	}
	s := &sweep{Options: o.withDefaults()}
	// The name is compared, never joined to a path, so ".." or another case finds nothing.
	return s.folder(ctx, f, func(name string) bool { return name == tenant }, nil), ctx.Err()
}

func (f Folder) open(use func(*os.Root) error) error {
	root, err := os.OpenRoot(f.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	return use(root)
}

func (s *sweep) overdue(f Folder) func(looseFile) bool {
	return func(file looseFile) bool { return file.Mode().IsRegular() && f.After.Passed(file.ModTime(), s.Now) }
}

// folder removes the files that due picks; with a nil due it purges.
func (s *sweep) folder(ctx context.Context, f Folder, enter func(string) bool, due func(looseFile) bool) FolderReport {
	p := filePass{sweep: s, report: FolderReport{Name: f.Name}, purge: due == nil}
	if !p.purge {
		if p.report.Before = f.After.Cutoff(s.Now); p.report.Before.IsZero() {
			return p.report
		}
	}
	err := f.open(func(root *os.Root) error {
		p.root = root
		w := walker{tenantDirs: f.TenantDirs, enter: enter, visit: func(file looseFile) error {
			if p.purge {
				return p.purgeFile(ctx, file)
			} else if due(file) {
				return p.add(ctx, file)
			}
			return nil
		}}
		if err := w.walk(ctx, root, "", ""); err != nil {
			return err
		}
		if err := p.flush(ctx); err != nil {
			return err
		}
		p.removeEmptied()
		if w.unreadable != nil {
			return fmt.Errorf("part of the folder cannot be read: %w", w.unreadable)
		}
		return nil
	})
	if p.fault != nil {
		s.Log.Warn("retention-failed", "folder", f.Name, "files", p.report.Failed, "error", p.fault.Error())
	}
	p.report.Skip = s.skip(ctx, "folder", f.Name, withCode(CodeFolder, err))
	return p.report
}

// filePass gathers one folder's files into batches.
type filePass struct {
	*sweep
	root   *os.Root
	purge  bool
	report FolderReport
	files  []looseFile
	// subfolders are a purged tenant's, innermost first. Their names can be identifiers too.
	subfolders []string
	fault      error
}

func (p *filePass) purgeFile(ctx context.Context, file looseFile) error {
	switch {
	case file.IsDir():
		p.subfolders = append(p.subfolders, file.path)
	case file.tenant != "":
		return p.add(ctx, file)
	case file.Mode()&fs.ModeSymlink != 0:
		return errors.New("the tenant's subfolder is a link, which is never followed: remove its files by hand")
	}
	return nil
}

func (p *filePass) add(ctx context.Context, file looseFile) error {
	if n := len(p.files); n == BatchSize || (n > 0 && p.files[0].tenant != file.tenant) {
		if err := p.flush(ctx); err != nil {
			return err
		}
	}
	p.files = append(p.files, file)
	return nil
}

func (p *filePass) flush(ctx context.Context) error {
	if len(p.files) == 0 {
		return nil
	}
	defer func() { p.files = p.files[:0] }()
	return p.locked(ctx, func(ctx context.Context) error {
		// The wait for the lock can be long, and the audit entry should not count what was spared.
		p.files = slices.DeleteFunc(p.files, p.spared)
		if len(p.files) == 0 {
			return nil
		}
		if p.FileGate == nil {
			p.remove()
			return nil
		}
		batch := FileBatch{Folder: p.report.Name, Tenant: p.files[0].tenant, Count: len(p.files), DryRun: p.DryRun}
		held, err := p.FileGate(ctx, batch, func() {
			if !p.DryRun {
				p.remove()
			}
		})
		if held {
			p.report.Held += batch.Count
		} else if err == nil && p.DryRun {
			p.remove()
		}
		return err
	})
}

// spared is for a file that was written to or replaced since the walk met it. A purge spares none.
func (p *filePass) spared(file looseFile) bool {
	return !p.purge && !p.DryRun && !file.unchanged(p.root)
}

// remove only counts in a dry run.
func (p *filePass) remove() {
	for _, file := range p.files {
		if p.spared(file) {
			continue
		}
		var err error
		if !p.DryRun {
			err = p.root.Remove(file.path)
		}
		if err == nil {
			p.report.Files++
			p.report.Bytes += file.Size()
		} else if !errors.Is(err, fs.ErrNotExist) {
			p.report.Failed++
			p.fault = withoutPath(err)
		}
	}
}

func (p *filePass) removeEmptied() {
	if p.DryRun || p.report.Held > 0 {
		return
	}
	for _, subfolder := range p.subfolders {
		// One that is not empty stays.
		_ = p.root.Remove(subfolder)
	}
}
