package retention

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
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
	p := filePass{sweep: &sweep{Options: o.withDefaults()}, folder: f, purge: true}
	// The name is compared, never joined to a path, so ".." or another case finds nothing.
	return p.run(ctx, func(name string) bool { return name == tenant }), ctx.Err()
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
