package retention

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"ebb/eventlog/disk"
)

// filePass takes one folder's files through the gate, a batch at a time.
type filePass struct {
	*sweep
	folder Folder
	// purge takes everything of a tenant, in place of what is overdue.
	purge bool

	root   *os.Root
	report FolderReport
	files  []looseFile
	// subfolders are a purged tenant's, innermost first. Their names can be identifiers too.
	subfolders []string
	// fault is why the last of the Failed files could not be removed.
	fault error
}

func (p *filePass) run(ctx context.Context, enter func(name string) bool) FolderReport {
	p.report.Name = p.folder.Name
	if !p.purge {
		if !p.folder.After.Finite() {
			return p.report
		}
		if !p.folder.After.Valid() {
			p.report.Skip = p.skip(ctx, "folder", p.folder.Name, withCode(CodeInvalid, errors.New("after "+periodBounds)))
			return p.report
		}
		p.report.Before = p.folder.After.Cutoff(p.Now)
	}
	err := p.folder.open(func(root *os.Root) error {
		p.root = root
		w := walker{tenantDirs: p.folder.TenantDirs, enter: enter, visit: func(file looseFile) error { return p.visit(ctx, file) }}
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
		p.Log.Warn("retention-failed", "folder", p.folder.Name, "files", p.report.Failed, "error", p.fault.Error())
	}
	p.report.Skip = p.skip(ctx, "folder", p.folder.Name, withCode(CodeFolder, err))
	return p.report
}

func (p *filePass) visit(ctx context.Context, file looseFile) error {
	switch {
	case !p.purge:
		if file.Mode().IsRegular() && p.folder.After.Passed(file.ModTime(), p.Now) {
			return p.add(ctx, file)
		}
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
		if p.files = slices.DeleteFunc(p.files, p.spare); len(p.files) == 0 {
			return nil
		}
		batch := FileBatch{Folder: p.folder.Name, Tenant: p.files[0].tenant, Count: len(p.files), DryRun: p.DryRun}
		gate := p.FileGate
		if gate == nil {
			gate = openGate
		}
		held, err := gate(ctx, batch, p.remove)
		if held {
			p.report.Held += batch.Count
		} else if err == nil && p.DryRun {
			for _, file := range p.files {
				p.tally(file)
			}
		}
		return err
	})
}

func openGate(_ context.Context, _ FileBatch, remove func()) (bool, error) {
	remove()
	return false, nil
}

// spare looks at a file again. One that is now another file, as when a link
// has taken its subfolder's place, is left; so is one that a sweep finds written to.
func (p *filePass) spare(file looseFile) bool {
	if p.DryRun {
		return false
	}
	now, err := p.root.Lstat(file.path)
	switch {
	case err != nil:
		p.fail(err)
	case os.SameFile(now, file.FileInfo):
		return !p.purge && !now.ModTime().Equal(file.ModTime())
	case p.purge:
		p.fail(errors.New("a file was replaced during the purge: run it again"))
	}
	return true
}

func (p *filePass) remove() {
	for _, file := range p.files {
		if p.DryRun || p.spare(file) {
			continue
		}
		if err := p.root.Remove(file.path); err != nil {
			p.fail(err)
		} else {
			p.tally(file)
		}
	}
}

func (p *filePass) tally(file looseFile) {
	p.report.Files++
	p.report.Bytes += file.Size()
}

func (p *filePass) fail(err error) {
	if !errors.Is(err, fs.ErrNotExist) {
		p.report.Failed++
		p.fault = disk.WithoutPath(err)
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
